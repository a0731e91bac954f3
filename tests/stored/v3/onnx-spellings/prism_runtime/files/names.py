"""The names of the files that we write beside those of a model. docs/formats.md describes them."""

CARD_FILE = "README.md"
RESULTS_FILE = "all_results.json"
VECTORS_FILE = "vectors.txt"

MODEL_TYPE = "prism"  # in config.json
CARD_TAG = "word-prisms"  # among the tags of every card that we write

# A facet.
FACET_FILE = "facet.json"
VOCABULARY_FILE = "facet_vocabulary.json"
TABLES_FILE = "facet.safetensors"
FACET_FILES = (FACET_FILE, VOCABULARY_FILE, TABLES_FILE)

# An ONNX export, which is also a facet.
GRAPH_FILE = "model.onnx"
TASK_FILE = "predictor.json"
RUNTIME_FOLDER = "prism_runtime"
