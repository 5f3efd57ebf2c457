# Wider than the default space, so that the recorded curves can say what the default should leave out.
filter: [none, box, gaussian]
normalisation: [image, scalar]
feature_maps: [4, 6, 9]
depth: [3, 4, 5]
dense: [none, 32, 100-30]
dense_activation: [none, elu]
output_start: [zero, random]
dropout: [0, 0.2, 0.5]
augmentation: [none, zoom, flip, shift, rotation, intensity]
learning_rate: {low: 0.0001, high: 0.005, log: true}
schedule: [cosine, constant]
weight_decay: {low: 0.00001, high: 0.1, log: true}
weight_averaging: [0, 0.5]
batch_size: [2, 4, 8]
epochs: [4, 8]
