"""A model with published weights: DistilGPT2, from the Hugging Face hub."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support import Cluster
from support.saved import Served

pytestmark = pytest.mark.long

NAME = "distilbert/distilgpt2"
PROMPTS = ["the United States of", "January February March April"]
NEXT_WORDS = ["America", "May"]


class Gpt2(tf.Module):
    def __init__(self, arrays, config):
        self.config = config
        self.weights = {
            name.removeprefix("transformer."): tf.Variable(array)
            for name, array in arrays.items()
            if not name.endswith(".attn.bias")  # the causal mask
        }

    def affine(self, name, x):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def normalise(self, name, x):
        mean, variance = tf.nn.moments(x, -1, keepdims=True)
        x = (x - mean) * tf.math.rsqrt(variance + self.config["layer_norm_epsilon"])
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, name, x):
        rows, length = tf.shape(x)[0], tf.shape(x)[1]
        heads = self.config["n_head"]
        width = self.config["n_embd"] // heads
        packed = tf.reshape(self.affine(f"{name}.c_attn", x), (rows, length, 3, heads, width))
        queries, keys, values = tf.unstack(packed, axis=2)
        scores = tf.einsum("bqhd,bkhd->bhqk", queries, keys) / width**0.5
        visible = tf.range(length)[:, None] >= tf.range(length)
        mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(tf.where(visible, scores, -1e9)), values)
        return self.affine(f"{name}.c_proj", tf.reshape(mixed, (rows, length, heads * width)))

    @tf.function(input_signature=[tf.TensorSpec((None, None), tf.int32, "tokens")])
    def __call__(self, tokens):
        embeddings = self.weights["wte.weight"]
        x = tf.gather(embeddings, tokens) + self.weights["wpe.weight"][: tf.shape(tokens)[1]]
        for block in (f"h.{i}" for i in range(self.config["n_layer"])):
            x += self.attend(f"{block}.attn", self.normalise(f"{block}.ln_1", x))
            hidden = self.affine(f"{block}.mlp.c_fc", self.normalise(f"{block}.ln_2", x))
            x += self.affine(f"{block}.mlp.c_proj", tf.nn.gelu(hidden, approximate=True))
        logits = tf.matmul(self.normalise("ln_f", x), embeddings, transpose_b=True)
        return {"logits": logits, "next": tf.argmax(logits[:, -1], -1)}


@pytest.fixture(scope="module")
def distilgpt2(tmp_path_factory):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    def read_json(name):
        return json.loads(Path(hf_hub_download(NAME, name)).read_bytes())

    # The vocabulary marks a word's start with this letter.
    token_of = {word[1:]: i for word, i in read_json("vocab.json").items() if word[0] == "Ġ"}
    model = Gpt2(load_file(hf_hub_download(NAME, "model.safetensors")), read_json("config.json"))
    folder = tmp_path_factory.mktemp("DistilGPT2", numbered=False)
    tf.saved_model.save(model, str(folder), model.__call__)
    tokens = np.int32([[token_of[word] for word in prompt.split()] for prompt in PROMPTS])
    served = Served(folder, {"tokens": tokens})
    assert served.expected["next"].tolist() == [token_of[word] for word in NEXT_WORDS]
    return served


@pytest.mark.parametrize(
    "on", [Cluster(1), Cluster(2), Cluster(3), Cluster(3, split=True)], ids=str
)
def test_distilgpt2(shoal, distilgpt2, on):
    distilgpt2.check(shoal, on=on, timeout=300)
