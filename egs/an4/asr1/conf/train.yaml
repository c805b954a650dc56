# A small VGG-BLSTM hybrid, sized to train on a laptop's CPU.
feature-norm: utterance
etype: vggblstm
vgg-channels: 16
elayers: 3
eunits: 112
eprojs: 112
layer-norm: true
residual: true
dropout-rate: 0.2

adim: 64
aconv-chans: 10
aconv-filts: 25
dunits: 112
dropout-rate-decoder: 0.2

mtlalpha: 0.7
lsm-weight: 0.1
interctc-weight: 0.3
initializer: espnet
initial-blank: 0.9

tempo-change: 0.4
freq-warp: 1
contrast-change: 0.2
gain-drift: 0.5
freq-masks: 2
freq-mask-width: 7
time-masks: 3
time-mask-width: 15
time-mask-ratio: 0.1

batch-size: 8
opt: whitened
lr: 0.007
weight-decay: 0.1
schedule: cosine
warmup-steps: 300
epochs: 28
n-average: 4
