import pytest
import torch
from tiny_models import batch_of, random_examples, tiny_model

KINDS = [{"etype": etype} for etype in ("vggblstm", "deepspeech2", "conformer")]
KINDS += [{"etype": "blstmp", "subsample": "1_2_2"}]
BATCH = batch_of(random_examples((61, 4), (18, 2), (33, 0)))


@pytest.mark.parametrize("kind", KINDS)
def test_its_share_is_the_loss_of_a_model_cut_after_one_layer(kind):
    kind = kind | {"mtlalpha": 1.0, "layer_norm": True, "residual": True}
    model, cut = tiny_model(**kind, interctc_weight=0.3), tiny_model(**kind, elayers=1)
    assert not cut.load_state_dict(model.state_dict(), strict=False).missing_keys
    if kind["etype"] == "blstmp":  # there, every layer but the last ends in a tanh
        cut.encoder.layers[0].register_forward_hook(lambda *call: call[-1].tanh())
    plain = tiny_model(**kind)(BATCH).per_utterance
    torch.testing.assert_close(model(BATCH).per_utterance, plain)  # validation leaves it out
    expected = 0.7 * plain + 0.3 * cut(BATCH).per_utterance
    torch.testing.assert_close(model.train()(BATCH).per_utterance, expected)
