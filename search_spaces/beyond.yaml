# Ideas that the papers do not try. Residual and blurred 3D blocks are off the fast path: prefer a GPU.
trials: 60
model: cnn3d
filter: [none, gaussian]
normalisation: [image, scalar]
block: [standard, residual, blur_fixed]
block_norm: [batch, group, instance]
feature_maps: [4, 8]
growth: [1, 1.5, 2]
depth: [3, 4, 5]
pooling: [flatten, average]
dense: [none, 64]
dense_activation: elu
dropout: [0, 0.2, 0.5]
augmentation: [none, flip, flip+shift, zoom+flip+shift+rotation+intensity]
learning_rate: {low: 0.0002, high: 0.005, log: true}
weight_decay: {low: 0.00001, high: 0.01, log: true}
label_smoothing: [0, 0.1]
weight_averaging: [0, 0.5]
batch_size: [4, 8]
epochs: 12
