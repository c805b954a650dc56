n-mels: 40
