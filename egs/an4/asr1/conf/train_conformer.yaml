# A small Conformer under the hybrid CTC/attention heads.
feature-norm: utterance
etype: conformer
input-layer: vgg  # its pooling helps with unseen speakers
vgg-channels: 16
elayers: 3
eprojs: 144
eunits: 288
eheads: 4
ewindow: 6
cnn-module-kernel: 15
dropout-rate: 0.15

adim: 128
aconv-chans: 10
aconv-filts: 25
dunits: 160
dropout-rate-decoder: 0.2

mtlalpha: 0.5
lsm-weight: 0.1

freq-masks: 2
freq-mask-width: 7
time-masks: 2
time-mask-width: 20
time-mask-ratio: 0.1

batch-size: 8
opt: adamw
lr: 0.001
weight-decay: 0.1
schedule: cosine
warmup-steps: 200
epochs: 24
n-average: 5
