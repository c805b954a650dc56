# A VGG-BLSTM hybrid for some tens of hours. These values have not been tuned.
etype: vggblstm
vgg-channels: 32
elayers: 4
eunits: 256
eprojs: 256
layer-norm: true
residual: true
dropout-rate: 0.2

adim: 256
aconv-chans: 10
aconv-filts: 50
dunits: 256
dropout-rate-decoder: 0.2

mtlalpha: 0.5
lsm-weight: 0.1

freq-masks: 2
freq-mask-width: 20
time-masks: 2
time-mask-width: 40
time-mask-ratio: 0.1

batch-size: 16
opt: adamw
lr: 0.0015
weight-decay: 0.05
schedule: cosine
warmup-steps: 1000
epochs: 30
n-average: 5
