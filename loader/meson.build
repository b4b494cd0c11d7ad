includes = include_directories('..', 'include')
jansson = dependency('jansson', version: '>= 2.11')
yajl = dependency('yajl')
libcrypto = dependency('libcrypto', version: '>= 3.0')

base_sources = files(
  'base/base64url.c',
  'base/buf.c',
  'base/claims.c',
  'base/clock.c',
  'base/file.c',
  'base/glob.c',
  'base/inert.c',
  'base/issuer.c',
  'base/json.c',
  'base/keyword.c',
  'base/lexer.c',
  'base/list.c',
  'base/map.c',
  'base/memfile.c',
  'base/pool.c',
  'base/report.c',
  'base/sieve.c',
  'base/spawn.c',
  'base/starters.c',
  'base/stream.c',
  'base/text.c',
  'base/trust.c',
  'base/url.c',
  'base/value.c',
)
base = declare_dependency(
  link_with: static_library(
    'base',
    base_sources,
    include_directories: includes,
    dependencies: [jansson, yajl, libcrypto.partial_dependency(compile_args: true)],
  ),
  include_directories: includes,
  dependencies: jansson,
)

loader_sources = files(
  'answer.c',
  'call.c',
  'child.c',
  'errand.c',
  'facts.c',
  'fetch.c',
  'inspect.c',
  'load.c',
  'options.c',
  'phase.c',
  'redact.c',
  'run.c',
  'services.c',
  'site.c',
  'stack.c',
)
loader = declare_dependency(
  link_with: static_library('loader', loader_sources, dependencies: base),
  dependencies: [base, cc.find_library('dl', required: false)],
)

install_headers('include/runnergate/plugin.h', subdir: 'runnergate')
import('pkgconfig').generate(
  name: 'runnergate',
  description: 'The header for runnergate plugins',
  variables: {'plugindir': get_option('prefix') / home / 'plugins'},
  install_dir: get_option('datadir') / 'pkgconfig',
)
