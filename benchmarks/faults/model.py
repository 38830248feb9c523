"""The model that the campaign trains. Dropout and BatchNorm give it random state and buffers to lose."""

import time

import dist_engine as de


class Net(de.nn.Layer):
    def __init__(self, input_shape, outputs):
        self.hidden, self.norm = de.nn.Linear(input_shape[0], 32, bias_attr=False), de.nn.BatchNorm1D(32)
        self.dropout, self.last = de.nn.Dropout(0.2), de.nn.Linear(32, outputs)

    def forward(self, x):
        time.sleep(0.004)  # So that the run does not outpace the faults.
        return self.last(self.dropout(de.nn.functional.relu(self.norm(self.hidden(x)))))
