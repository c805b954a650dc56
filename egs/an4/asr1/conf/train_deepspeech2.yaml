# A small DeepSpeech2: strided convolutions, bidirectional LSTMs and CTC alone.
feature-norm: utterance
etype: deepspeech2
conv-channels: 16
elayers: 3
eunits: 128
eprojs: 160
residual: true
dropout-rate: 0.2

mtlalpha: 1.0

freq-masks: 2
freq-mask-width: 7
time-masks: 2
time-mask-width: 20
time-mask-ratio: 0.1

batch-size: 8
opt: adamw
lr: 0.002
weight-decay: 0.05
schedule: cosine
warmup-steps: 600
epochs: 20
n-average: 5
