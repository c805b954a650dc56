# A small LSTM on the characters of the training transcripts.
layer: 1
unit: 256
embed-unit: 32
dropout-rate: 0.15
batchsize: 16
maxlen: 400
opt: whitened
lr: 0.012
weight-decay: 0.1
schedule: cosine
warmup-steps: 50
epoch: 10
