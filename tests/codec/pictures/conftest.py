import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageCms

from kohonen_rs.cli import main


class Commands:
    """Runs `kohonen` in this process."""

    def __call__(self, line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def refusal(self, line):
        return self(line, status=1).stderr

    def there_and_back(self, source, target="out.png"):
        """Through x.koh without loss. `notes` then holds what both commands said was not kept."""
        self.notes = self(f"compress {source} -o x.koh --lossless").stderr
        self.notes += self(f"decompress x.koh -o {target}").stderr
        return target


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def kohonen():
    return Commands()


@pytest.fixture
def small(photo):
    return Image.fromarray(photo[60:100, 90:150])


@pytest.fixture
def deep():
    return np.random.default_rng(0).integers(0, 65536, (9, 14, 4)).astype(np.uint16)


@pytest.fixture(scope="session")
def profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
