install_man(
  'runnergate.1',
  'runnergate-terraform.1',
  'runnergate-rules.5',
  'runnergate-stack.5',
)
