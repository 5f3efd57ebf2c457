# The 2D networks of the "2d-3d" paper, on every axial slice. See docs/papers.md.
trials: 1
prune: false
slice_axis: axial
schedule: step
step_epochs: 7
step_factor: 0.1
batch_size: 16
epochs: 35
tasks:
  ad_nc:
    <<: &from_scratch
      model: cnn2d
      normalisation: scalar
      logit_dropout: 0.1
      learning_rate: 0.001
      weight_decay: 0.00005
    block: blur_learned
    widths: 64-64-64-96-96-96-128
    pooling: average
    dense: 300-100
  mci_nc:
    <<: *from_scratch
    widths: 32-32-32-64-64-64-96-96-96
    dense: 100-50
  ad_mci:
    <<: &xception
      model: transfer
      backbone: legacy_xception
      backbone_input: unit
      trained_stages: 5 # The exit flow
      dense: 256
      output_dropout: 0.5
      optimiser: sgd
      learning_rate: 0.0001
      gradient_clip: 1
      weight_decay: 0
    output: sigmoid
  ad_mci_nc:
    <<: *xception
    dense_activation: relu
