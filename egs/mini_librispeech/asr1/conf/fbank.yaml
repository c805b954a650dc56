n-mels: 80
