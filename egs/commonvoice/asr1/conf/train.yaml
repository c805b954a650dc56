# A VGG-BLSTM hybrid for a hundred hours or more, on a GPU. These values have not been tuned.
etype: vggblstm
elayers: 5
eunits: 512
eprojs: 512
layer-norm: true
residual: true
dropout-rate: 0.1

adim: 512
aconv-chans: 10
aconv-filts: 100
dunits: 512
dropout-rate-decoder: 0.1

mtlalpha: 0.3
lsm-weight: 0.1

freq-masks: 2
freq-mask-width: 27
time-masks: 2
time-mask-width: 40
time-mask-ratio: 0.2

batch-size: 64
opt: adamw
lr: 0.001
weight-decay: 0.01
schedule: cosine
warmup-steps: 4000
epochs: 30
n-average: 5
