install_man(
  'runnergate.1',
  'runnergate-terraform.1',
  'runnergate-plugin.3',
  'runnergate-cases.5',
  'runnergate-rules.5',
  'runnergate-stack.5',
)
