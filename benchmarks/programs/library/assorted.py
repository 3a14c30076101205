"""Models from several libraries. Each program imports only its own, so that it starts quickly."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.programs.library import adam, device, inference, own_loss, program, resident, sgd, size, training


def images(batch, side):
    return torch.randn(size(batch), 3, side, side)


def classes(batch):
    return torch.randint(10, (size(batch),))


@program
def regnet():
    """torchvision's RegNetY, with grouped convolutions and squeeze-and-excitation, trained in float32."""
    from torchvision.models.regnet import BlockParams, RegNet

    blocks = BlockParams([1, 1, 1], [96, 192, 432], [24] * 3, [1.0] * 3, [2] * 3, se_ratio=0.25)
    return training(RegNet(blocks, 10), resident((images(64, 192), classes(64))), optimizer=sgd, logs=True)


@program
def res2net_workers():
    """timm's Res2Net, fed by two workers that jitter the colours of photos."""
    import timm
    from torchvision import transforms

    from benchmarks.programs.library.vision import Photos

    model = timm.models.ResNet(
        timm.models.res2net.Bottle2neck, (1, 1, 1, 1), 10, base_width=26, block_args={"scale": 2}
    )
    photos = Photos(96, transforms.RandomCrop(64), transforms.ColorJitter(0.4, 0.4))
    loader = torch.utils.data.DataLoader(photos, size(48), num_workers=2, pin_memory=True)
    return training(model, loader, optimizer=sgd, logs=True)


@program
def cross_covariance():
    """timm's XCiT, trained under autocast."""
    import timm

    model = timm.models.Xcit(num_classes=10, embed_dim=384, depth=2, num_heads=8, cls_attn_layers=1)
    return training(model, resident((images(128, 224), classes(128))), mixed=True)


@program
def edgenext_frame():
    """timm's EdgeNeXt labels one frame at a time."""
    import timm

    model = timm.create_model("edgenext_small", depths=(1, 1, 2, 1))
    return inference(model, [images(1, 256)], lambda m, frame: m(frame).argmax().item())


@program
def vovnet_half():
    """timm's VoVNet labels large batches in half precision."""
    import timm

    return inference(timm.create_model("ese_vovnet19b_slim").half(), resident(images(128, 224).half()))


@program
def bloom():
    """A small BLOOM, whose attention is written out, pretrained in float32."""
    from benchmarks.programs.library.hub import model_for, text

    model = model_for("CausalLM", "bloom", hidden_size=512, n_layer=2, n_head=8, vocab_size=12000, use_cache=False)
    return training(model, resident(text(12, 384)), own_loss, clips=True, logs=True)


@program
def convbert_classify():
    """ConvBERT classifies texts, in batches of varying length."""
    from benchmarks.programs.library.hub import LENGTHS, model_for, padded, sized

    model = model_for("SequenceClassification", "convbert", **sized(512, 2, embedding_size=512, vocab_size=16000))
    return training(model, [padded(16, length, ()) for length in LENGTHS], own_loss, clips=True, logs=True)


@program
def rank_passages():
    """ModernBERT scores passages, in batches of varying length."""
    from benchmarks.programs.library.hub import LENGTHS, model_for, padded, sized

    model = model_for("SequenceClassification", "modernbert", **sized(768, 3, num_labels=1))
    return inference(model, [padded(48, 2 * length) for length in LENGTHS], lambda m, b: m(**b).logits.cpu())


@program
def sample_replies():
    """A small OLMo 2 in bfloat16 samples tokens, by generate()."""
    from benchmarks.programs.library.hub import ids, model_for, sized

    model = model_for("CausalLM", "olmo2", **sized(1024, 2, vocab_size=16000, eos_token_id=2)).bfloat16()
    options = {"do_sample": True, "min_new_tokens": 8, "max_new_tokens": 8}
    return inference(model, [ids(4, 48)], lambda m, prompts: m.generate(prompts, **options).cpu())


@program
def match_captions():
    """SigLIP learns to match images and captions, under autocast."""
    from benchmarks.programs.library.hub import ids, model_for, sized

    model = model_for("", "siglip", text_config=sized(512, 2), vision_config=sized(512, 2))
    batch = {"pixel_values": images(96, 224), "input_ids": ids(96, 32), "return_loss": True}
    return training(model, resident(batch), own_loss, mixed=True, clips=True)


@program
def estimate_depth():
    """GLPN estimates the depth of a few frames, in float32."""
    from benchmarks.programs.library.hub import model_for

    model = model_for("DepthEstimation", "glpn", depths=[1, 1, 1, 1])
    return inference(model, [images(4, 384)], lambda m, frames: m(frames).predicted_depth.cpu())


@program
def rate_speech():
    """torchaudio's SQUIM, whose dual-path LSTMs rate the quality of speech."""
    import torchaudio

    def loss(model, batch):
        return functional.l1_loss(torch.stack(model(batch[0]), 1), batch[1])

    model = torchaudio.models.squim_objective_model(256, 64, 256, 4, 256, 1, "LSTM", 71)
    return training(model, [(torch.randn(size(8), 24000), torch.rand(size(8), 3))], loss, adam, clips=True, logs=True)


@program
def tacotron():
    """torchaudio's Tacotron 2, whose decoder calls two LSTM cells for each frame."""
    import torchaudio

    def loss(model, batch):
        before, after, stops, _ = model(*batch)
        spectra = functional.mse_loss(before, batch[2]) + functional.mse_loss(after, batch[2])
        return spectra + functional.binary_cross_entropy_with_logits(stops, torch.zeros_like(stops))

    model, count = torchaudio.models.Tacotron2(encoder_n_convolution=1, postnet_n_convolution=2), size(32)
    letters, frames = torch.randint(148, (count, 40)), torch.randn(count, 80, 4)
    batch = letters, torch.full((count,), 40), frames, torch.full((count,), 4)
    return training(model, [batch], loss, adam, clips=True, logs=True)


@program
def neighbourhoods():
    """PyTorch Geometric's PNA labels the nodes of small graphs, which are collated in the main process."""
    from torch_geometric import data, loader
    from torch_geometric.nn import PNA

    graphs = [
        data.Data(torch.randn(n, 16), torch.randint(n, (2, 4 * n)), y=torch.randint(6, (n,)))
        for n in torch.randint(40, 120, (4000,)).tolist()
    ]
    ways = {"aggregators": ["mean", "max", "std"], "scalers": ["identity", "amplification"], "deg": torch.ones(9)}
    batches = loader.DataLoader(graphs, size(128), shuffle=True, drop_last=True)
    model = PNA(16, 96, 2, 6, **ways)
    return training(model, batches, lambda m, b: functional.cross_entropy(m(b.x, b.edge_index), b.y), adam, logs=True)


@program
def light_gcn():
    """PyTorch Geometric's LightGCN recommends items, from a whole graph of a million ratings."""
    from torch_geometric.nn import LightGCN

    nodes = size(700) * 100

    def loss(model, batch):
        return model.recommendation_loss(*model(*batch).chunk(2), node_id=batch[1].unique())

    batch = torch.randint(nodes, (2, 15 * nodes)), torch.randint(nodes, (2, 2 * size(4096)))
    return training(LightGCN(nodes, 64, 3), resident(batch), loss, adam, logs=True)


class Flow(nn.Module):
    def __init__(self, solve):
        super().__init__()
        self.field = nn.Sequential(nn.Linear(8, 128), nn.Tanh(), nn.Linear(128, 8))
        self.solve, self.times = solve, torch.linspace(0, 1, 4, device=device())

    def forward(self, start):
        return self.solve(lambda _, state: self.field(state), start, self.times, method="rk4")


@program
def neural_ode():
    """torchdiffeq fits trajectories through three Runge-Kutta steps."""
    from torchdiffeq import odeint

    batches = resident((torch.randn(size(256), 8), torch.randn(4, size(256), 8)))
    return training(Flow(odeint), batches, lambda m, b: functional.l1_loss(m(b[0]), b[1]), adam, logs=True)
