# A small VGG-BLSTM for some hours of sentences, sized to train on a laptop's CPU.
feature-norm: utterance
etype: vggblstm
vgg-channels: 16
elayers: 3
eunits: 160
eprojs: 160
layer-norm: true
residual: true
dropout-rate: 0.1

mtlalpha: 1
interctc-weight: 0.3
initializer: espnet
initial-blank: 0.5

tempo-change: 0.2
freq-warp: 1
contrast-change: 0.2
gain-drift: 0.5
freq-masks: 2
freq-mask-width: 7
time-masks: 3
time-mask-width: 15
time-mask-ratio: 0.1

batch-size: 4
maxlen-in: 2000
maxlen-out: 400
opt: whitened
lr: 0.006
weight-decay: 0.05
schedule: cosine
warmup-steps: 200
epochs: 16
n-average: 2
