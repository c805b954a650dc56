# A small LSTM on the training transcripts: ./run.sh --lm-config conf/lm_rnn.yaml
layer: 1
unit: 128
tie-weights: true
dropout-rate: 0.3

batchsize: 16
lr: 0.005
schedule: cosine
epoch: 20
