installed = get_option('prefix') / home / 'runnergate'

install_symlink('runnergate', pointing_to: installed, install_dir: get_option('bindir'))
foreach product : ['terraform', 'tofu']
  install_symlink(product, pointing_to: '../runnergate', install_dir: home / 'bin')
endforeach

shims = {'github.sh': 'no', 'github-report-only.sh': 'yes'}
foreach name, report_only : shims
  configure_file(
    input: 'hooks/github.sh.in',
    output: name,
    configuration: {'RUNNERGATE': installed, 'REPORT_ONLY': report_only},
    install_dir: get_option('datadir') / 'runnergate' / 'hooks',
    install_mode: 'rwxr-xr-x',
  )
endforeach

install_data(
  'examples/rules',
  'examples/stack',
  install_dir: get_option('datadir') / 'runnergate' / 'examples',
)
install_subdir('examples/policy', install_dir: get_option('datadir') / 'runnergate' / 'examples')
