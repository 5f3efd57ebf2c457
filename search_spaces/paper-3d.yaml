# The 3D networks of the "2d-3d" paper. See docs/papers.md.
trials: 1
prune: false
model: cnn3d
normalisation: scalar
feature_maps: 4
depth: 5
dense: 100-10
logit_dropout: 0.1
learning_rate: 0.001
schedule: step
step_epochs: 7
step_factor: 0.1
weight_decay: 0.00005
batch_size: 2
epochs: 35
tasks:
  ad_mci: {block: stride1, feature_maps: 5, depth: 3, dropout: 0.5, logit_dropout: 0}
  ad_mci_nc:
    feature_maps: 6
    dense: 100-50
    augmentation: zoom
    zoom_range: 0.1
    step_epochs: 1
    step_factor: 0.9
