# 2D CNNs on the middle slices, scored by subject.
trials: 30
model: cnn2d
filter: [none, gaussian]
normalisation: [image, scalar]
slice_axis: [axial, coronal, sagittal]
slice_start: 0.2
slice_stop: 0.8
slice_step: [2, 4]
block: [standard, blur_fixed, blur_learned]
feature_maps: [8, 16, 32]
growth: [1, 1.4]
depth: [3, 4, 5]
pooling: [flatten, average]
dense: [none, 64]
dense_activation: elu
dropout: [0, 0.2, 0.5]
augmentation: [none, zoom, flip, shift]
learning_rate: {low: 0.0002, high: 0.005, log: true}
weight_decay: {low: 0.00001, high: 0.01, log: true}
batch_size: [16, 32]
epochs: 10
