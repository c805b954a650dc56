unit: unigram
nbpe: 5000
