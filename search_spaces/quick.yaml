# A few short trials, to see that everything works.
trials: 4
model: cnn3d
filter: [none, gaussian]
normalisation: image
feature_maps: [4, 6]
depth: [4, 5]
dense: none
output_start: zero
dropout: [0, 0.2]
augmentation: [none, flip]
learning_rate: {low: 0.0005, high: 0.003, log: true}
batch_size: 4
epochs: 4
