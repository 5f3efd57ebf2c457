# The network of the "filters" paper, once with each of its four filters. See docs/papers.md.
trials: 4
prune: false
model: cnn3d
filter: [box, median, gaussian, modified_gaussian]
normalisation: scalar
depth: 5
dense: 100-30
logit_dropout: 0.1
learning_rate: 0.001
schedule: step
step_epochs: 7
step_factor: 0.1
weight_decay: 0.00005
batch_size: 2
epochs: 35
tasks:
  ad_nc: {feature_maps: 6}
  ad_mci: {feature_maps: 8}
  mci_nc: {feature_maps: 9}
  ad_mci_nc: {feature_maps: 11, dense: 500-300}
