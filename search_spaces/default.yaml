# Small 3D CNNs on the fast path. docs/defaults.md has the evidence for these choices.
trials: 40
model: cnn3d
filter: [none, box, median, gaussian, modified_gaussian]
normalisation: [image, scalar]
feature_maps: [4, 6, 9]
depth: [3, 4, 5]
dense: [none, {32: {dense_activation: elu}}, 100-30]
dropout: [0, 0.2, 0.5]
output_start: zero
augmentation: [none, zoom, flip, shift, rotation, intensity]
learning_rate: {low: 0.0002, high: 0.004, log: true}
schedule: [cosine, {constant: {weight_averaging: 0.5}}]
weight_decay: {low: 0.00001, high: 0.03, log: true}
batch_size: [2, 4, 8]
epochs: 8
first_trials:
  # Shallow and nearly linear, which suits a diffuse change in uptake.
  - {normalisation: image, feature_maps: 6, depth: 3, dense: none, dropout: 0.2, augmentation: flip,
     learning_rate: 0.0004, weight_decay: 0.003, batch_size: 4}
  # The network of the "filters" paper, on this space's shorter schedule.
  - {filter: gaussian, normalisation: scalar, feature_maps: 9, depth: 5, dense: 100-30,
     learning_rate: 0.001, weight_decay: 0.00005, batch_size: 2}
  - {normalisation: scalar, feature_maps: 6, depth: 5, dense: none, dropout: 0.2,
     learning_rate: 0.003, weight_decay: 0.005, batch_size: 4}
