# Small 3D CNNs on the fast path.
trials: 40
model: cnn3d
filter: [none, box, median, gaussian, modified_gaussian]
normalisation: [image, scalar]
feature_maps: [4, 6, 9, 12]
depth: [3, 4, 5]
dense: [none, 32, 100-30]
dense_activation: [none, elu]
dropout: [0, 0.2, 0.5]
augmentation: [none, zoom, flip, shift, rotation, intensity]
learning_rate: {low: 0.0002, high: 0.005, log: true}
schedule: [cosine, {step: {step_epochs: 4, step_factor: 0.2}}]
weight_decay: {low: 0.00001, high: 0.01, log: true}
batch_size: [2, 4, 8]
epochs: 10
