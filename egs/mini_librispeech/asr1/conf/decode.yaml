beam-size: 10
