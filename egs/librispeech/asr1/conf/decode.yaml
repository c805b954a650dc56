beam-size: 20
ctc-weight: 0.5
