# For Turkish and Azerbaijani: case: lower-turkic
case: lower
punctuation: remove
