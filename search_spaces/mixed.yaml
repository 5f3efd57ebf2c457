# 3D, 2D and pretrained models against each other. Needs the "transfer" extra, and downloads ResNet-18.
trials: 40
filter: [none, gaussian]
model:
  - cnn3d:
      normalisation: [image, scalar]
      feature_maps: [4, 6, 9]
      depth: [4, 5]
      augmentation: [none, zoom, flip]
      batch_size: [2, 4]
  - cnn2d:
      normalisation: [image, scalar]
      slice_start: 0.2
      slice_stop: 0.8
      slice_step: 2
      feature_maps: [16, 32]
      depth: [4, 5]
      augmentation: [none, zoom, flip]
      batch_size: 16
  - transfer:
      backbone: resnet18.a1_in1k
      trained_stages: [0, 1]
      slice_start: 0.2
      slice_stop: 0.8
      slice_step: 4
      batch_size: 32
dense: [none, 64]
dense_activation: elu
dropout: [0, 0.2, 0.5]
learning_rate: {low: 0.0001, high: 0.003, log: true}
weight_decay: {low: 0.00001, high: 0.01, log: true}
epochs: 10
