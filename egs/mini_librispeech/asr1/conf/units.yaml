unit: unigram
nbpe: 200
