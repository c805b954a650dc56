beam-size: 10
ctc-weight: 0.7
