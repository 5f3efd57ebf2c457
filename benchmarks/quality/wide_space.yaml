# Wider than the default space, so that the recorded curves can say what the default should leave out.
# It is for a grid of 4 mm, on which a network needs one block less than at 2 mm.
filter: [none, box, gaussian]
normalisation: [image, scalar]
emphasis: [0, 1, 2, 3]
feature_maps: [4, 6, 9]
depth: [2, 3, 4]
dense: [none, {32: {dense_activation: elu}}, 100-30]
output_start: zero
dropout: [0, 0.2, 0.5]
augmentation: [none, zoom, flip, shift, rotation, intensity]
learning_rate: {low: 0.00002, high: 0.002, log: true}
schedule: [cosine, {constant: {weight_averaging: 0.5}}]
weight_decay: {low: 0.00001, high: 0.1, log: true}
batches: [shuffled, stratified]
batch_size: [2, 4, 8]
epochs: [4, 8, 12]
