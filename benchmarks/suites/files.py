"""Reading files, against scikit-learn's reader. `benchmarks.commands` times whole commands."""

import atexit
import shutil
import tempfile
from pathlib import Path

from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks import data
from benchmarks.race import Entry, Race


def libsvm_file(name):
    def race(folder):
        X, y = data.load(folder, name)
        path = Path(tempfile.mkdtemp(), name)
        atexit.register(shutil.rmtree, path.parent)
        dump_svmlight_file(X, y, str(path), zero_based=False)

        def ours():
            from separatrix import read_table

            return lambda: read_table(path).X

        peer = Entry("load_svmlight_file", lambda: lambda: load_svmlight_file(path)[0])
        return Race(Entry("separatrix", ours), [[peer]], lambda read: abs(read - X).max(), 1e-9, 1e-9, True)

    return race


TASKS = {
    "read LIBSVM, news20": libsvm_file("news20"),
    "read LIBSVM, ijcnn1": libsvm_file("ijcnn1"),
}
