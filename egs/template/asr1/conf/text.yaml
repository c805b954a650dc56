# Stage 0 applies these to every set, so training and scoring agree.
case: keep # or lower, upper
punctuation: keep # or remove
