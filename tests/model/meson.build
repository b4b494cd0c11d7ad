executable(
  'driver',
  'driver.c',
  dependencies: module,
  link_args: '-Wl,--wrap=rg_child_run,--wrap=rg_plugin_load',
)
