import os
import sqlite3
import subprocess
import sys
import traceback
import uuid
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import parse
from scipy.spatial import KDTree

from skoutlier import KNNDetector
from skoutlier._tables.sources import open_source, sample_rows
from skoutlier.external import find_db_outliers, find_outliers

X = np.random.default_rng(0).normal(0, 100, (3000, 3)).round(2)
X[:, 0] = X[:, 0].round()
# With M = 10 and the radius 80: the scores, and the outliers, worst first.
SCORES = KDTree(X).query(X, [11])[0][:, 0]
WORST = np.argsort(-SCORES, kind="stable")[: (SCORES > 80).sum()]


pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:duckdb-engine doesn't yet support"),
]


def server_url(name):
    url = os.environ.get(f"SKOUTLIER_TEST_{name.upper()}_URL")
    return sa.make_url(url) if url else pytest.skip(f"No server: source .ci/{name}.")


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "mariadb"])
def engine(request, tmp_path):
    """An empty database, or on a server an empty schema."""
    if request.param in ("sqlite", "duckdb"):
        engine = sa.create_engine(f"{request.param}:///{tmp_path}/readings_file.db")
        yield engine
    else:
        schema, is_postgres = f"test_{uuid.uuid4().hex}", request.param == "postgresql"
        url = server_url("postgres" if is_postgres else "mariadb")
        server = sa.create_engine(url, poolclass=sa.NullPool)
        execute(server, sa.schema.CreateSchema(schema))
        engine = sa.create_engine(
            url.update_query_dict({"options": f"-csearch_path={schema}"})
            if is_postgres
            else url.set(database=schema)
        )
        yield engine
        execute(server, sa.schema.DropSchema(schema, cascade=is_postgres))
    engine.dispose()


def only_on(*names):
    return pytest.mark.parametrize("engine", names, indirect=True)


def execute(engine, statement):
    with engine.begin() as connection:
        connection.execute(
            sa.text(statement) if isinstance(statement, str) else statement
        )


def fill(engine, name="readings", columns=("id", "a", "b", "c")):
    kinds = sa.Integer, sa.Integer, sa.Numeric(10, 2), sa.Double
    table = sa.Table(
        name,
        sa.MetaData(),
        *(
            sa.Column(
                column, kind, key=f"c{i}", primary_key=i == 0, autoincrement=False
            )
            for i, (column, kind) in enumerate(zip(columns, kinds, strict=True))
        ),
    )
    table.create(engine)
    rows = [
        {"c0": 1000 + i, "c1": int(a), "c2": b, "c3": c}
        for i, (a, b, c) in enumerate(X.tolist())
    ]
    with engine.begin() as connection:
        connection.execute(table.insert().values(rows))


def assert_found(found, first_key):
    assert len(WORST) > 10
    assert_array_equal(found.index, first_key + WORST)
    assert_array_equal(found.iloc[:, :3], X[WORST])
    assert_allclose(found["outlier_score"], SCORES[WORST])


def test_integer_numeric_and_double_columns(engine, monkeypatch):
    monkeypatch.setattr("skoutlier._tables.sources.sql._FETCH", 1000)
    fill(engine)
    url = engine.url.render_as_string(hide_password=False)
    found = find_db_outliers(url, table="readings", key="id", radius=80)
    assert_found(found, 1000)
    assert (found.index.name, list(found.dtypes)) == ("id", [int, float, float, float])


def test_the_primary_key_is_judged_on_request(engine):
    fill(engine)
    with open_source(engine, table="readings", keep=["id"]) as source:
        assert list(sample_rows(source, 5)) == ["id", "a", "b", "c"]


@only_on("sqlite")
def test_a_table_named_with_its_schema(engine):
    fill(engine)
    assert_found(find_db_outliers(engine, table="main.readings", radius=80), 0)


@only_on("sqlite")
def test_a_cell_that_is_not_utf8_is_flagged_and_binary_cells_are_read(engine):
    execute(engine, "CREATE TABLE notes (note TEXT, size REAL, digest BLOB)")
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "INSERT INTO notes VALUES (CAST(? AS TEXT), ?, ?)",
            [
                (b"K\xf6ln" if i == 7 else b"n%d" % i, i % 9, b"\xff%d" % i)
                for i in range(200)
            ],
        )
    found = find_outliers(engine, table="notes")
    assert found.index.tolist() == [7] and "not UTF-8" in found["reason"].iloc[0]
    with pytest.raises(
        sa.exc.OperationalError, match="decode"
    ):  # The engine is as it was.
        pd.read_sql("SELECT * FROM notes", engine)


@only_on("postgresql")
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_dates_that_python_lacks_are_flagged(engine, kind):
    execute(
        engine,
        f"CREATE TABLE days AS SELECT i, ('2024-01-01'::date + i * 37 % 300)::{kind} "
        "AS day, i % 9 AS size FROM generate_series(0, 299) AS i",
    )
    odd = {5: "infinity", 6: "-infinity", 7: "20240-01-01", 8: "0044-03-15 BC"}
    for i, text in odd.items():
        execute(engine, f"UPDATE days SET day = '{text}' WHERE i = {i}")
    found = find_outliers(engine, table="days", key="i", top=4)
    assert sorted(found.index) == list(odd) and set(found["column"]) == {"day"}


@only_on("duckdb")
def test_a_duckdb_file_is_only_read(engine, tmp_path):
    fill(engine)
    engine.dispose()
    path = engine.url.database

    def python(code):
        line = [sys.executable, "-c", f"import duckdb, os, sys; {code}", path]
        return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    # A writer that dies leaves a log, which the next writer would merge into the file.
    update = "c = duckdb.connect(sys.argv[1]); c.execute('CREATE TABLE t (a INT)')"
    python(f"{update}; os._exit(0)").communicate()
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    hold = "c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True)"
    with python(f"{hold}; sys.stdin.read()") as reader:
        reader.stdout.readline()
        assert_found(find_db_outliers(str(engine.url), table="readings", radius=80), 0)
    assert len(before) == 2
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_without_a_key_rows_count_in_the_order_of_the_primary_key(engine):
    fill(engine)
    execute(engine, "UPDATE readings SET a = a WHERE id < 2000")  # Moves them on disk.
    assert_found(find_db_outliers(engine, table="readings", radius=80), 0)


def test_a_view_in_a_schema(engine):
    fill(engine)
    execute(engine, "CREATE VIEW seen AS SELECT * FROM readings")
    schema = sa.inspect(engine).default_schema_name
    assert_found(
        find_db_outliers(engine, table="seen", schema=schema, key="id", radius=80), 1000
    )


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("order", ["select", "from", "Group By", "null"]),
        ('my "table"; --', ["it's", 'a "b"', "c.d", "größe (m)"]),
        ("a.b", ["100%", ":name", "%(x)s", "?"]),
    ],
)
def test_names_stay_names(engine, name, columns):
    is_old = parse(sa.__version__) < parse("2.0.59")
    if is_old and "%(x)s" in columns and engine.dialect.positional:
        pytest.skip(
            "This SQLAlchemy takes the name for a parameter, and raises an error."
        )
    mark = "`" if engine.name == "mariadb" else '"'
    quoted = [mark + n.replace(mark, 2 * mark) + mark for n in (name, *columns)]
    fill(engine)
    raw = engine.raw_connection()  # SQLAlchemy would read some names as parameters.
    for old, new in zip(["id", "a", "b", "c"], quoted[1:], strict=True):
        raw.cursor().execute(f"ALTER TABLE readings RENAME COLUMN {old} TO {new}")
    raw.cursor().execute(f"ALTER TABLE readings RENAME TO {quoted[0]}")
    raw.commit()
    raw.close()
    found = find_db_outliers(
        engine, table=name, key=columns[0], columns=columns[1:], radius=80
    )
    assert_found(found, 1000)
    assert [found.index.name, *found] == [*columns, "outlier_score"]


def test_the_database_is_only_read(engine):
    fill(engine)
    sent = []
    sa.event.listen(engine, "before_cursor_execute", lambda *args: sent.append(args[2]))
    find_db_outliers(engine, table="readings", key="id", radius=80)
    verbs = {statement.split()[0] for statement in sent}
    assert verbs <= {
        "SELECT",
        "PRAGMA",
        "SAVEPOINT",
        "RELEASE",
        "SHOW",
        "DESCRIBE",
        "START",
    }
    assert sum("FROM readings" in statement for statement in sent) == 2


@pytest.mark.parametrize("column", ["a", "b", "c"])
def test_null_is_named_by_column_and_key(engine, column):
    fill(engine)
    execute(engine, f"UPDATE readings SET {column} = NULL WHERE id = 2500")
    with pytest.raises(ValueError, match=f"'{column}' .*NULL.*'id' is 2500"):
        find_db_outliers(engine, table="readings", key="id")
    assert engine.pool.checkedout() == 0


@only_on("sqlite", "postgresql")
def test_what_a_number_column_may_hold(engine):
    fill(engine)
    execute(engine, "UPDATE readings SET b = 'NaN' WHERE id = 2500")
    words = "'NaN', which is no number" if engine.name == "sqlite" else "NULL or NaN"
    with pytest.raises(ValueError, match=f"'b' .*{words}.*'id' is 2500"):
        find_db_outliers(engine, table="readings", key="id")


def test_missing_table_column_and_rows(engine):
    fill(engine)
    with pytest.raises(ValueError, match=r"no table 'reading'.*\['readings'\]"):
        find_db_outliers(engine, table="reading")
    with pytest.raises(ValueError, match="no column 'z'"):
        find_db_outliers(engine, table="readings", columns=["a", "z"])
    with pytest.raises(ValueError, match="needs table="):
        find_db_outliers(engine)
    execute(engine, "DELETE FROM readings")
    with pytest.raises(ValueError, match="no rows"):
        find_db_outliers(engine, table="readings")


@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_all_passes_see_one_state_of_a_table_that_is_being_written(engine, options):
    if options and engine.name == "duckdb":
        pytest.skip("DuckDB's dialect has no isolation levels.")
    fill(engine)
    if engine.name == "sqlite":  # In its other modes, a writer waits for the readers.
        execute(engine, "PRAGMA journal_mode = WAL")
    reader, n_reads = sa.create_engine(engine.url, **options), 0

    @sa.event.listens_for(reader, "before_cursor_execute")
    def delete_before_second_pass(connection, cursor, statement, *_):
        nonlocal n_reads
        n_reads += "FROM readings" in statement
        if n_reads == 2:
            execute(engine, "DELETE FROM readings WHERE id < 2000")

    assert_found(find_db_outliers(reader, table="readings", key="id", radius=80), 1000)
    assert find_db_outliers(reader, table="readings").attrs["n_rows"] == 2000

    with reader.connect() as connection:  # It goes back to the pool as it came.
        connection.execute(sa.text("DELETE FROM readings"))
    with engine.connect() as connection:
        n_left = connection.scalar(sa.text("SELECT count(*) FROM readings"))
    assert n_left == (0 if options else 2000)
    reader.dispose()


def test_a_view_that_differs_each_time_is_refused(engine):
    fill(engine)
    draw = "rand" if engine.name == "mariadb" else "random"
    execute(engine, f"CREATE VIEW noisy AS SELECT c, 1e0 * {draw}() AS b FROM readings")
    with pytest.raises(RuntimeError, match="changed between passes"):
        find_db_outliers(engine, table="noisy")


@only_on("postgresql", "mariadb")
def test_a_server_streams_and_lets_no_view_write(engine):
    fill(engine)
    execute(engine, "CREATE SEQUENCE counter")
    name = "counter" if engine.name == "mariadb" else "'counter'"
    execute(engine, f"CREATE VIEW counted AS SELECT a, nextval({name}) FROM readings")
    with pytest.raises(sa.exc.DBAPIError, match="(?i)read.only transaction"):
        find_db_outliers(engine, table="counted")
    cursors = []
    sa.event.listen(
        engine, "before_cursor_execute", lambda *args: cursors.append(args[1])
    )
    find_db_outliers(engine, table="readings", radius=80)
    assert type(cursors[-1]).__name__ in ("ServerCursor", "SSCursor")


def test_the_index_that_pandas_writes_is_no_coordinate(engine):
    pd.DataFrame(X, columns=list("abc")).to_sql("readings", engine)
    assert_found(find_db_outliers(engine, table="readings", radius=80), 0)
    assert_found(find_db_outliers(engine, table="readings", key="index", radius=80), 0)


@pytest.mark.parametrize("kind", ["VARCHAR(9)", "NUMERIC(10)"])
def test_a_primary_key_of_any_exact_type_is_no_coordinate(engine, kind):
    frame = pd.DataFrame(X, columns=list("abc")).assign(id=range(1000, 4000))
    columns = f"id {kind} PRIMARY KEY, " + ", ".join(f"{c} FLOAT8" for c in "abc")
    execute(engine, f"CREATE TABLE readings ({columns})")
    frame.to_sql("readings", engine, if_exists="append", index=False)
    assert_found(find_db_outliers(engine, table="readings", radius=80), 0)


def test_without_a_primary_key_rows_count_as_stored_despite_an_index(engine):
    frame = pd.DataFrame(X, columns=list("abc")).assign(note="long " * 200)
    frame.to_sql("readings", engine, index=False)
    execute(engine, "CREATE INDEX covering ON readings (a, b, c)")
    if engine.name == "postgresql":  # Only then may it read the index alone.
        execute(engine.execution_options(isolation_level="AUTOCOMMIT"), "VACUUM")
    execute(engine, "CREATE VIEW seen AS SELECT a, b, c, note FROM readings")
    options = {"columns": list("abc"), "radius": 80}
    assert_found(find_db_outliers(engine, table="readings", **options), 0)
    assert find_db_outliers(engine, table="seen", **options).attrs["n_rows"] == len(X)


def test_keys_come_as_they_are_stored(engine):
    fill(engine)
    # SQLite's dates are often whole numbers.
    kind = "DATETIME" if engine.name == "sqlite" else "BIGINT"
    execute(engine, f"ALTER TABLE readings ADD COLUMN stamp {kind}")
    execute(
        engine,
        f"UPDATE readings SET stamp = {2**60} + id WHERE id != {1000 + WORST[0]}",
    )
    found = find_db_outliers(engine, table="readings", key="stamp", radius=80)
    assert list(found.index) == [None, *(2**60 + 1000 + WORST[1:])]


@pytest.mark.parametrize(
    "login", ["me:a@b/hush@", "me:a@hush@", "me:a@b:hush@", "me:hush", ":me hush"]
)
def test_a_malformed_url_does_not_show_its_password(login, monkeypatch):
    monkeypatch.delattr(sa, "create_engine")
    url = f"postgresql+psycopg://{login}127.0.0.1/database"
    with pytest.raises(ValueError, match="must be a database URL") as caught:
        find_db_outliers(url, table="readings")
    assert "hush" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_a_missing_file_is_not_created(tmp_path, dialect):
    with pytest.raises(FileNotFoundError, match=r"absent\.db"):
        find_db_outliers(f"{dialect}:///{tmp_path}/absent.db", table="readings")
    with pytest.raises(FileNotFoundError, match=r"absent\.db"):
        find_db_outliers(
            f"sqlite:///file:{tmp_path}/absent.db?uri=true", table="readings"
        )
    with pytest.raises(ValueError, match="must be a database URL"):
        find_db_outliers(str(tmp_path / "absent.db"), table="readings")
    assert list(tmp_path.iterdir()) == []


@only_on("postgresql", "mariadb")
def test_a_refused_login_does_not_show_its_password(engine):
    url = engine.url.set(password="hush").render_as_string(hide_password=False)
    with pytest.raises(sa.exc.OperationalError) as caught:
        find_outliers(url, table="readings")
    assert "hush" not in "".join(traceback.format_exception(caught.value))


INDEXES = {
    "named": pd.RangeIndex(len(X), name="row"),
    "shuffled": pd.Index(np.random.default_rng(0).permutation(len(X)), name="row"),
    "levels": pd.MultiIndex.from_product([range(30), range(100)]),
    "named levels": pd.MultiIndex.from_product(
        [range(30), range(100)], names=["s", "t"]
    ),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_a_stored_index_is_left_out_or_asked_about(engine, kind):
    pd.DataFrame(X, INDEXES[kind], list("abc")).to_sql("readings", engine)
    assert_found(find_db_outliers(engine, table="readings", radius=80), 0)
    execute(engine, "CREATE VIEW seen AS SELECT * FROM readings")
    with pytest.raises(ValueError, match=r"may be ids.*key=.*columns="):
        find_db_outliers(engine, table="seen", radius=80)
    execute(engine, "CREATE VIEW plain AS SELECT a, b, c FROM readings")
    assert_found(find_db_outliers(engine, table="plain", radius=80), 0)


@pytest.mark.parametrize("kind", INDEXES)
def test_an_index_stored_without_sqlalchemy(tmp_path, kind):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        pd.DataFrame(X, INDEXES[kind], list("abc")).to_sql("my_rows", connection)
    found = find_db_outliers(f"sqlite:///{tmp_path}/a.db", table="my_rows", radius=80)
    assert_found(found, 0)


def test_an_indexed_measurement_is_still_measured(engine):
    fill(engine)
    execute(engine, "CREATE INDEX ix_readings_a ON readings (a)")
    assert_found(find_db_outliers(engine, table="readings", radius=80), 0)


@only_on("mariadb", "duckdb")
def test_single_precision_arrives_as_stored(engine):
    # Six digits would round all of these to one value.
    values = (4500 + np.append(np.arange(40) % 4, 9) / 2048).astype(np.float32)
    execute(engine, "CREATE TABLE readings (x FLOAT)")
    frame = pd.DataFrame({"x": values.astype(float)})
    frame.to_sql("readings", engine, if_exists="append", index=False)
    found = find_db_outliers(engine, table="readings", radius=0.002)
    assert found["x"].to_dict() == {40: values[40]}


@only_on("postgresql", "mariadb")
def test_a_bit_is_a_number(engine):
    execute(engine, "CREATE TABLE readings (x FLOAT8, flag BIT(1))")
    rows = ["(0.5, B'0')"] * 20 + ["(0.5, B'1')"]
    execute(engine, f"INSERT INTO readings VALUES {', '.join(rows)}")
    found = find_db_outliers(engine, table="readings", radius=0.5)
    assert found.to_dict("index") == {20: {"x": 0.5, "flag": 1, "outlier_score": 1}}


def test_any_detector(engine, monkeypatch):
    monkeypatch.setattr("skoutlier._tables.sources.sql._FETCH", 1000)
    fill(engine)
    frame = pd.DataFrame(X, pd.RangeIndex(1000, 4000, name="id"), list("abc"))
    found = find_outliers(engine, KNNDetector(), table="readings", key="id")
    pd.testing.assert_frame_equal(found, KNNDetector().fit(frame).reasons(frame))
