"""The learned model of the `blocks` engine, which scores each block of a page. docs/extraction.md names its data.

1. Linear models weigh the words in the tags, classes and ids around a block, the start of its first link's address,
   and its own first words and their pairs.
2. Gradient-boosted trees take those scores, and figures of the block, its neighbours and the elements around it.
3. A second set of trees also sees the scores that the first gave to the blocks nearby.
4. A network of two hidden layers takes the same figures as the first trees.

A block's score is a weighted mean of the network and both sets of trees. A third set of trees gives the chance that it
is clutter, such as an appeal or a button, chiefly from a linear model of all its words.
"""
