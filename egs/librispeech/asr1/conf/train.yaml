# The model of ESPnet1's RNN recipe for LibriSpeech.
etype: vggblstm
elayers: 5
eunits: 1024
eprojs: 1024

atype: location
adim: 1024
aconv-chans: 10
aconv-filts: 100
dlayers: 2
dunits: 1024

mtlalpha: 0.5

# The whole update. ESPnet multiplies this by --ngpu; here more GPUs only make it faster.
batch-size: 20
maxlen-in: 800
maxlen-out: 150
opt: adadelta
epochs: 10
patience: 3
