"""Which set a name speaks of: a folder's, a file's, an array's or a cell's."""

import functools
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from keras_cnnfam.data.readers.layout_names import IMAGE_WORDS, words_of

_NAMES = {
    "train": """train training trainval entrenamiento entrenar entreno treino treinamento
        entraînement apprentissage addestramento allenamento trening treningowy eğitim latih
        pelatihan träning обучение обучающая тренировка 训练 訓練 学習 훈련 학습""",
    "validation": """val valid validation validate validación validação validierung validazione
        validatie walidacja walidacyjny dogrulama validasi validering валидация
        验证 驗證 検証 검증""",
    "test": """test testing tests prueba pruebas teste testes testen essai prova testowy uji
        pengujian тест тестовая 测试 測試 テスト 테스트""",
}
ROLE_OF = {"".join(words_of(name)): role for role in _NAMES for name in _NAMES[role].split()}

_ENDINGS = ("set", "data", "daten", "bilder", "images", "集", "用", "テータ", "셋")  # as in testset
_FILLERS = IMAGE_WORDS | {
    *("set", "data", "dataset", "split", "part", "batch", "obj", "list", "meta", "metadata"),
    *("annotations", "annotation", "instances", "labels", "label", "coco", "boxes", "classes"),
    *("de", "datos", "dados", "donnees", "conjunto", "выборка"),
}


def role_named_by(names: Iterable[str]) -> str | None:
    """Return the set that the last such name speaks of, whatever else it says."""
    words = [word for name in names for word in _words(name)]
    return next((ROLE_OF[word] for word in reversed(words) if word in ROLE_OF), None)


def role_of_list(stem: str) -> str | None:
    """Return the set that a list's name gives and no more. train_val is for training."""
    if stem == "default":  # CVAT's name for images in no set
        return "train"
    roles = [ROLE_OF[word] for word in _words(stem) if word in ROLE_OF]
    return roles[0] if roles and not _other_words(stem) else None


def is_just_a_set(name: str) -> bool:
    """Return whether a name is a set's and no more, as Train and testset are."""
    words = _words(name)
    return len(words) == 1 and words[0] in ROLE_OF and name.isalpha()


def roles_in(names: Iterable[str], files: Iterable[str] = ()) -> dict[str, str]:
    """Return the set of each of a data set's folder names and file stems that names one.

    Other words must say nothing, as in test_images, or be those of another set's name, as in
    seg_train and seg_test. So test_tubes is no set. A file's partner need not name a set.
    """
    files = set(files)
    named, rest = {}, {name: _other_words(name) for name in {*names, *files}}
    for name in rest:
        roles = {ROLE_OF[word] for word in _words(name) if word in ROLE_OF}
        if len(roles) == 1:
            named[name] = roles.pop()
    sides: dict[frozenset[str], set[str | None]] = {}
    for name in {*named, *files}:
        sides.setdefault(rest[name], set()).add(named.get(name))
    return {x: role for x, role in named.items() if not rest[x] or len(sides[rest[x]]) > 1}


def roles_of(folders: Sequence[Path]) -> dict[Path, str]:
    """Return the set of each of these siblings that names one. Plain names come first."""
    found = roles_in(folder.name for folder in folders)
    roles = {folder: found[folder.name] for folder in folders if folder.name in found}
    plain = {folder: role for folder, role in roles.items() if is_just_a_set(folder.name)}
    roles = plain | {folder: role for folder, role in roles.items() if role not in plain.values()}
    return roles if len(set(roles.values())) > 1 else plain


def are_parts(folders: Sequence[Path]) -> bool:
    """Return whether folders differ only as sets or parts of one pile do, unlike classes."""
    names = [folder.name for folder in folders]
    has_layout_word = all(len(_other_words(x)) < len(set(_words(x))) for x in names)
    return has_layout_word and len(set(map(_other_words, names))) <= 1


def are_numbered(folders: Sequence[Path]) -> bool:
    """Return whether folders differ only in a number, as patients' do."""
    return len({words_of(folder.name) for folder in folders}) == 1


def tested_role(roles: Collection[str]) -> str:
    """Return the set that a trained model is scored on."""
    return next((role for role in ("test", "validation") if role in roles), "train")


def _other_words(name: str) -> frozenset[str]:
    return frozenset(_words(name)).difference(ROLE_OF, _FILLERS)


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> list[str]:
    def without_ending(word: str) -> str:
        stems = (word.removesuffix(x + y) for x in ("", "s") for y in _ENDINGS)
        return next((stem for stem in stems if stem in ROLE_OF), word)

    return [without_ending(word) for word in words_of(name)]
