import warnings

import pytest

from modeling_prism import InputError, read_dataset


@pytest.fixture
def write(tmp_path):
    def write(content, name="sample"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """The rows of a file as tuples, with tokens and tags joined by "|". It must warn as told, and of nothing else."""

    def read(content, *warned, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            dataset = read_dataset(write(content), **options)
        messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
        assert len(messages) == len(warned), messages
        for part, message in zip(warned, messages, strict=True):
            assert part in message
        return [tuple("|".join(v) if isinstance(v, list) else v for v in row.values()) for row in dataset]

    return read


@pytest.fixture
def refusal(write):
    """The message that a file is refused with on the command line, after the file's name."""

    def refusal(content, **options):
        path = write(content)
        with pytest.raises(InputError) as caught, warnings.catch_warnings(action="ignore"):
            read_dataset(path, **options)
        assert str(path) in str(caught.value)
        return str(caught.value).replace(str(path), "")

    return refusal
