# A small VGG-BLSTM transducer with a CTC side loss, sized to train on one core.
feature-norm: utterance
etype: vggblstm
vgg-channels: 8
elayers: 3
eunits: 128
eprojs: 128
layer-norm: true
residual: true
dropout-rate: 0.15

decoder: transducer
dunits: 32
joint-dim: 160
dropout-rate-decoder: 0.3

mtlalpha: 0.5

freq-masks: 2
freq-mask-width: 7
time-masks: 2
time-mask-width: 20
time-mask-ratio: 0.1

batch-size: 8
opt: adamw
lr: 0.0025
weight-decay: 0.05
schedule: cosine
warmup-steps: 400
epochs: 16
n-average: 4
