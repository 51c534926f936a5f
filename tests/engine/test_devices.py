import threading
import time

import torch

from foretrain.engine.devices import channels_last, limited_threads, side_by_side


def test_batches_side_by_side_keep_their_order_and_share_the_threads():
    seen = set()

    def work(number):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        time.sleep(0.01 * (number % 3))
        return torch.tensor([number])

    with limited_threads(8):
        assert torch.cat(side_by_side(work, iter(range(20)), 20)).tolist() == list(range(20))
        assert torch.get_num_threads() == 8
    assert len(seen) > 1 and {threads for _, threads in seen} == {2}


def test_a_net_with_a_3d_conv_gets_the_layout_too():
    net = channels_last(
        torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Conv3d(4, 4, 3)), torch.device("cpu")
    )
    assert net[0].weight.stride() == (27, 1, 9, 3)
