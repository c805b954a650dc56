# A very small VGG-BLSTM hybrid: enough for synthetic digits, in about a minute of CPU time.
feature-norm: utterance
etype: vggblstm
vgg-channels: 8
elayers: 2
eunits: 80
eprojs: 80
layer-norm: true
residual: true
dropout-rate: 0.1

adim: 64
aconv-chans: 4
aconv-filts: 15
dunits: 64

mtlalpha: 0.5
lsm-weight: 0.1

freq-masks: 2
freq-mask-width: 6

batch-size: 8
opt: adamw
lr: 0.003
schedule: cosine
warmup-steps: 100
epochs: 15
n-average: 3
