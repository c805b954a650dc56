# The architecture and optimizer of ESPnet1's hybrid AN4 recipe, for comparison.
# That recipe uses characters: ./run.sh --train-config conf/train_espnet.yaml --unit char
etype: blstmp
elayers: 4
eunits: 320
eprojs: 320
subsample: "1_2_2_1_1"

atype: location
adim: 320
aconv-chans: 10
aconv-filts: 100
dlayers: 1
dunits: 300

mtlalpha: 0.5
initializer: espnet

batch-size: 30
maxlen-in: 800
maxlen-out: 150
opt: adadelta
epochs: 20
patience: 3
