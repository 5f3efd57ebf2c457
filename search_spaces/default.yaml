# Small 3D CNNs on the fast path. docs/defaults.md has the evidence for these choices.
trials: 40
model: cnn3d
filter: [none, box, median, gaussian, modified_gaussian]
normalisation: [image, scalar]
emphasis: [0, 1, 2]
feature_maps: [4, 6, 9]
depth: [3, 4, 5]
dense: [none, {32: {dense_activation: elu}}, 100-30]
dropout: [0, 0.2, 0.5]
output_start: zero
augmentation: [none, zoom, flip, shift, rotation, intensity]
learning_rate: {low: 0.00005, high: 0.001, log: true}
schedule: [cosine, {constant: {weight_averaging: 0.5}}]
weight_decay: {low: 0.00001, high: 0.005, log: true}
batches: stratified
batch_size: [2, 4, 8]
epochs: 12
first_trials:
  # Shallow and nearly linear, on the regions in which the classes differ.
  - {normalisation: image, emphasis: 2, feature_maps: 6, depth: 3, dense: none, dropout: 0.2,
     augmentation: flip, learning_rate: 0.0001, batch_size: 4}
  # As shallow, on the whole scan, which suits a diffuse change.
  - {normalisation: scalar, feature_maps: 6, depth: 3, dense: none, schedule: constant,
     learning_rate: 0.0002, batch_size: 4}
  # The network of the "filters" paper, on this space's shorter schedule.
  - {filter: gaussian, normalisation: scalar, feature_maps: 9, depth: 5, dense: 100-30,
     learning_rate: 0.001, batch_size: 2}
  - {normalisation: scalar, emphasis: 1, feature_maps: 6, depth: 4, dense: none, augmentation: zoom,
     schedule: constant, learning_rate: 0.0003, batch_size: 4}
