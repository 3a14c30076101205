"""Programs from public repositories, and synthetic data in the formats that they read. It holds none of their code."""

import itertools
import json
import pickle
import random
import string
import struct
import subprocess
import sys
from typing import NamedTuple


class Public(NamedTuple):
    repository: str  # on GitHub
    commit: str
    folder: str  # to run in
    command: str
    step: str = "optimizer:1"  # for the timer in inside.py

    @property
    def checkout(self):
        return self.repository.split("/")[1]


CHARACTERS = "train.py config/train_shakespeare_char.py --eval_iters=2"
DLRM = (
    "dlrm_s_pytorch.py --use-gpu --mini-batch-size=512 --num-batches=100000 --num-indices-per-lookup=1 "
    "--print-freq=100 --num-indices-per-lookup-fixed=true --arch-sparse-feature-size=64 --arch-mlp-bot=13-512-256-64 "
    "--arch-mlp-top=512-256-1 --arch-embedding-size=100000-100000-100000-100000"
)
GENERATE = "generate.py --checkpoint_path stories110M/model.pth --num_samples 1000 --prompt 16"
EXAMPLES, NANOGPT = ("pytorch/examples", "77f55b9121"), ("karpathy/nanoGPT", "3adf61e154")
RECURRENT = "tutorials/02-intermediate/recurrent_neural_network"

# The runner was built with these in view.
KNOWN = {
    "dcgan": Public(*EXAMPLES, "dcgan", "main.py --dataset mnist --dataroot ../data --accel", "optimizer:2"),
    "vae": Public(*EXAMPLES, "vae", "main.py --epochs 1000"),
    "nanogpt-float32": Public(*NANOGPT, ".", f"{CHARACTERS} --dtype=float32 --compile=False"),
    "mingpt": Public("karpathy/minGPT", "37baab71b9", ".", "projects/chargpt/chargpt.py"),
    "nerf": Public("yenchenlin/nerf-pytorch", "63a5a630c9", ".", "run_nerf.py --config configs/lego.txt"),
    "imagenet": Public(*EXAMPLES, "imagenet", "main.py photos"),
    "nanogpt": Public(*NANOGPT, ".", "train.py --gradient_accumulation_steps=4 --eval_iters=2"),
    "word-language-model": Public(*EXAMPLES, "word_language_model", "main.py --accel", "RNNModel:1"),
    "unet": Public("milesial/Pytorch-UNet", "21d7850f2a", ".", "train.py"),
    "dlrm": Public("facebookresearch/dlrm", "090956ee23", ".", DLRM),
    "gpt-fast": Public("pytorch-labs/gpt-fast", "32971d3129", ".", GENERATE, "torch.backends.cuda.sdp_kernel:1"),
}
NEW = {
    "pytorch-cifar": Public("kuangliu/pytorch-cifar", "49b7aa97b0", ".", "main.py"),
    "wgan-gp": Public(
        "eriklindernoren/PyTorch-GAN", "36d3c77e5f", "implementations/wgan_gp", "wgan_gp.py", "optimizer:6"
    ),
    "makemore": Public("karpathy/makemore", "988aa59e4d", ".", "makemore.py --device cuda"),
    "pygcn": Public("tkipf/pygcn", "1600b5b748", "pygcn", "train.py --epochs 100000"),
    "ng-video-lecture": Public("karpathy/ng-video-lecture", "52201428ed", ".", "gpt.py"),
    "rnn-tutorial": Public("yunjey/pytorch-tutorial", "0500d3df5a", RECURRENT, "main.py"),
    "resnet-cifar": Public("akamaster/pytorch_resnet_cifar10", "d5489e8995", ".", "trainer.py"),
    "simclr": Public("sthalles/SimCLR", "1848fc934a", ".", "run.py -data data -dataset-name cifar10"),
    "min-diffusion": Public("cloneofsimo/minDiffusion", "00a3c8066d", ".", "superminddpm.py"),
    "tcn": Public("locuslab/TCN", "2f8c2b8170", "TCN/adding_problem", "add_test.py"),
}
# The patches were written without these.
NEWER = {
    "cifar100": Public("weiaicunzai/pytorch-cifar100", "11d8418f41", ".", "train.py -net resnet18 -gpu"),
    "vit-cifar": Public("kentaroy47/vision-transformers-cifar10", "5bb83d3601", ".", "train_cifar10.py"),
    "cvae": Public("timbmg/VAE-CVAE-MNIST", "4f1b22367a", ".", "train.py --conditional --print_every 1000"),
    "pygat": Public("Diego999/pyGAT", "3664f2dc90", ".", "train.py --patience 10000"),
    "guided-diffusion": Public("TeaPearce/Conditional_Diffusion_MNIST", "657b49854b", ".", "script.py"),
}
PROGRAMS = KNOWN | NEW | NEWER
CIFAR = ("pytorch-cifar", "resnet-cifar", "simclr", "cifar100", "vit-cifar")
MNIST = (
    "examples/data PyTorch-GAN/data/mnist pytorch-tutorial/tutorials/data minDiffusion/data VAE-CVAE-MNIST/data "
    "Conditional_Diffusion_MNIST/data"
)
_chance = random.Random(0)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def _word():
    return "".join(_chance.choices(string.ascii_lowercase, k=_chance.randint(3, 9)))


def _texts(root):
    import numpy as np

    words = [_word() for _ in range(33_000)]
    prose = "".join(_chance.choices(string.ascii_letters + " \n!$&',-.3:;?", k=1_000_000))
    for folder in ("minGPT", "ng-video-lecture"):
        _write(root / folder / "input.txt", prose)
    _write(root / "makemore/names.txt", "\n".join(words))
    for split, lines in (("train", 20_000), ("valid", 200), ("test", 200)):
        text = "\n".join(" ".join(_chance.choices(words, k=50)) for _ in range(lines))
        _write(root / f"examples/word_language_model/data/wikitext-2/{split}.txt", text)
    for split in ("train", "val"):
        _write(
            root / f"nanoGPT/data/shakespeare_char/{split}.bin", np.random.randint(0, 65, 10**6, np.uint16).tobytes()
        )
    # Without a meta.pkl the vocabulary is GPT-2's.
    _write(root / "nanoGPT/data/openwebtext/train.bin", np.random.randint(0, 50257, 10**6, np.uint16).tobytes())
    _link(root / "nanoGPT/data/openwebtext/val.bin", "train.bin")
    _write(root / "nanoGPT/data/shakespeare_char/meta.pkl", pickle.dumps({"vocab_size": 65}))


def _small_images(root):
    import numpy as np

    for split, count in (("train", 60_000), ("t10k", 10_000)):
        pixels, labels = np.random.bytes(count * 784), np.random.randint(0, 10, count, np.uint8).tobytes()
        _write(root / f"mnist/raw/{split}-images-idx3-ubyte", struct.pack(">4I", 2051, count, 28, 28) + pixels)
        _write(root / f"mnist/raw/{split}-labels-idx1-ubyte", struct.pack(">2I", 2049, count) + labels)
    for folder in MNIST.split():
        _link(root / folder / "MNIST", root / "mnist")
    batch = {"data": np.random.randint(0, 256, (10_000, 3072), np.uint8), "labels": list(range(10)) * 1000}
    _write(root / "cifar/test_batch", pickle.dumps(batch))
    _write(root / "cifar/train", pickle.dumps({"data": np.tile(batch["data"], (5, 1)), "labels": batch["labels"] * 5}))
    _link(root / "cifar/test", "test_batch")
    for file, key in (("batches.meta", "label_names"), ("meta", "fine_label_names")):
        _write(root / "cifar" / file, pickle.dumps({key: list("0123456789")}))
    for number in range(1, 6):
        _link(root / f"cifar/data_batch_{number}", "test_batch")
    for name, folder in itertools.product(CIFAR, ("cifar-10-batches-py", "cifar-100-python")):
        _link(root / PROGRAMS[name].checkout / "data" / folder, root / "cifar")


def _photo(path, width, height, channels=3):
    import numpy as np
    from PIL import Image

    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = Image.fromarray(np.random.randint(0, 256, (height // 8, width // 8, channels), np.uint8))
    coarse.resize((width, height), Image.BICUBIC).save(path)


def _photos(root):
    from PIL import Image

    _photo(root / "photo.jpg", 500, 375)
    for split, count in (("train", 4000), ("val", 10)):
        for number in range(count):
            _link(root / f"examples/imagenet/photos/{split}/0/{number}.jpg", root / "photo.jpg")
    for label in range(1, 30):
        _link(root / f"examples/imagenet/photos/train/{label}", "0")
    _photo(root / "car.jpg", 1918, 1280)
    mask = Image.new("L", (1918, 1280))
    mask.paste(1, (400, 300, 1500, 1000))
    mask.save(root / "mask.gif")
    for number in range(400):
        _link(root / f"Pytorch-UNet/data/imgs/{number}.jpg", root / "car.jpg")
        _link(root / f"Pytorch-UNet/data/masks/{number}_mask.gif", root / "mask.gif")
    lego = root / "nerf-pytorch/data/nerf_synthetic/lego"
    _photo(lego / "view.png", 800, 800, channels=4)
    frame = {"file_path": "view", "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]}
    for split in ("train", "val", "test"):
        _write(lego / f"transforms_{split}.json", json.dumps({"camera_angle_x": 0.69, "frames": [frame] * 4}))


def _graph(root):
    papers = range(2708)
    rows = (f"{paper} {' '.join(_chance.choices('01', (80, 1), k=1433))} topic{paper % 7}" for paper in papers)
    _write(root / "pygcn/data/cora/cora.content", "\n".join(rows))
    _write(
        root / "pygcn/data/cora/cora.cites", "\n".join("{} {}".format(*_chance.sample(papers, 2)) for _ in range(5429))
    )
    _link(root / "pyGAT/data", root / "pygcn/data")


def _language_model(root):
    make = """
import sentencepiece, torch
from model import Transformer
torch.save(Transformer.from_name("stories110M").bfloat16().state_dict(), "stories110M/model.pth")
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(["Hello, my name is"]), model_prefix="stories110M/tokenizer", model_type="char",
    vocab_size=32100, hard_vocab_limit=False, user_defined_symbols=[f"w{n}" for n in range(32000)], minloglevel=2)
"""
    (root / "gpt-fast/stories110M").mkdir(exist_ok=True)
    subprocess.run([sys.executable, "-c", make], cwd=root / "gpt-fast", check=False)


def _stand_ins(root):
    """For a logging service and a terminal."""
    _write(
        root / "site/wandb.py",
        "class Nothing:\n    __call__ = __getattr__ = lambda self, *_, **__: self\n"
        "init = config = watch = log = Histogram = Image = Nothing()\n",
    )
    _write(root / "site/stty", "#!/bin/sh\necho 40 120\n")
    (root / "site/stty").chmod(0o755)
    for folder in ("examples/vae/results", "minDiffusion/contents"):
        (root / folder).mkdir(exist_ok=True)


PARTS = (_stand_ins, _texts, _small_images, _photos, _graph, _language_model)
