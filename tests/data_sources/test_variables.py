"""`arrays` by variable name, in every format, in memory and by blocks."""

import base64
import struct
from contextlib import closing
from pathlib import Path

import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
import zarr

import dist_engine as de
from data_sources.large_data import ROWS, SMALL, all_of, epoch_of, fields, fields_section, write_fields
from data_sources.using_runs import loaded, predicted, trained

FORMS = ["h5", "nc", "cdf", "zarr", "npz", "npy"]


def numbers_of(x):
    return (x[:, 0, 0] * 1024).astype(int)


@pytest.mark.parametrize("form", FORMS)
def test_small_data_is_the_same_as_an_npz_file(form):
    arrays = fields(300)
    np.savez("plain.npz", x=arrays["pressure"], y=arrays["velocity"])
    plain, named = loaded({"type": "arrays", "train": "plain.npz"}), loaded(fields_section(write_fields(form, arrays)))
    assert named.fingerprint() == plain.fingerprint()


@pytest.mark.parametrize("form", FORMS)
def test_by_blocks_each_sample_is_on_one_side_with_its_own_target(form):
    data = loaded(fields_section(write_fields(form), **SMALL))
    (x, y), (valid_x, valid_y) = epoch_of(data.train), all_of(data.valid)
    order = np.concatenate([numbers_of(x), numbers_of(valid_x)])
    assert sorted(order) == list(range(ROWS)) and len(valid_y) == pytest.approx(300, abs=2)
    assert np.array_equal(np.concatenate([x, valid_x]), fields()["pressure"][order])
    assert np.array_equal(np.concatenate([y, valid_y]), fields()["velocity"][order])
    assert np.ptp(order[:50]) > 500 and not len(data.train.y)


@pytest.mark.cluster
@pytest.mark.parametrize("form", ["h5", "cdf", "zarr", "npz", "npy"])
def test_a_store_gives_what_the_disk_gives(form, bucket):
    name = write_fields(form, fields(600))
    fsspec.filesystem("s3").put(name, f"{bucket}/data/{name}", recursive=True)
    local, stored = (loaded(fields_section(each, shuffle_mb=0.015)) for each in (name, f"{bucket}/data/{name}"))
    assert stored.fingerprint() == local.fingerprint()
    assert np.array_equal(epoch_of(stored.train)[0], epoch_of(local.train)[0])


@pytest.mark.parametrize("keys", [{}, SMALL])
def test_groups_and_times_stay_on_one_side(keys):
    section = fields_section(write_fields("h5"), split_by="run", **keys)
    by_group, by_time = (numbers_of(all_of(loaded(section | {"split": rule}).valid)[0]) for rule in ("group", "time"))
    assert by_time.tolist() == list(range(2700, 3000))
    assert np.unique(by_group // 100, return_counts=True)[1].tolist() == [100] * 3 and by_group[0] < 2700


def test_files_are_in_order_of_their_numbers_and_variables_stack():
    for number in (10, 2, 1):
        write_fields("nc", {"u": np.full((2, 3), number, "f4"), "v": np.zeros((2, 3), "f4")}, f"day{number}")
    x, y = all_of(loaded({"type": "arrays", "train": "day*.nc", "x": ["u", "v"], "y": "u", "valid_fraction": 0}).train)
    assert (
        x.shape == (6, 2, 3) and x[:, 0, 0].tolist() == y[:, 0].tolist() == [1, 1, 2, 2, 10, 10] and not x[:, 1].any()
    )


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_packed_and_missing_values_are_as_netcdf_reads_them(form):
    with netCDF4.Dataset("sea.nc", "w", format=form) as file:
        axes = file.createDimension("time", None), file.createDimension("x", 2)
        packed = file.createVariable("heat", "i2", axes, fill_value=-32767)
        packed.scale_factor, packed.add_offset = 0.01, 280.0
        packed[:] = [[271.5, 300.25], [280, 285], [280, 290]]
        packed[1, 0] = np.ma.masked
        file.createVariable("wind", "f4", axes)[:2] = 1
        file["wind"][2, 1] = 5
        expected = [file[name][:].astype("f4").filled(-1) for name in ("heat", "wind")]
    section = {"type": "arrays", "train": "sea.nc", "x": "heat", "y": "wind", "valid_fraction": 0}
    np.testing.assert_allclose(all_of(loaded(section | {"fill": -1, "y_fill": -1}).train), expected, rtol=1e-6)
    assert np.isnan(all_of(loaded(section).train)[0]).sum() == 1
    with pytest.raises(ValueError, match=r"sea\.nc: it has no variable 'x'.*data\.x and data\.y name"):
        loaded(section | {"x": None})


@pytest.mark.parametrize("version", [2, 3])
def test_the_missing_values_of_xarrays_zarr(version):
    group = zarr.open_group("store", mode="w", zarr_format=version)
    marks = {2: {"_ARRAY_DIMENSIONS": ["t"]}, 3: {"_FillValue": base64.b64encode(struct.pack("<d", -9.0)).decode()}}
    group.create_array("x", data=np.array([1, -9, 3, 4.0]), fill_value=-9, attributes=marks[version])
    group.create_array("y", data=np.array([1, 2, 0, 0.0]), chunks=(2,))
    data = loaded({"type": "arrays", "train": "store", "fill": 7, "valid_fraction": 0})
    assert all_of(data.train)[0].ravel().tolist() == [1, 7, 3, 4]
    assert any("y lacks 1 of its 2 chunks" in note for note in data.notes)


@pytest.mark.parametrize(
    ("form", "file"),
    [
        ("h5", "f.h5"),
        ("nc", "f.nc"),
        ("cdf", "f.cdf"),
        ("npz", "f/3.npz"),
        ("npy", "f/pressure.npy"),
        ("zarr", "f.zarr/velocity/c/4/0"),
    ],
)
def test_a_file_that_is_cut_short_is_named(form, file):
    section = fields_section(write_fields(form), **SMALL)
    Path(file).write_bytes(Path(file).read_bytes()[: -40 if form == "cdf" else -1000])
    with pytest.raises(
        ValueError, match=rf"data\.train: cannot use .*{Path(file).name if form != 'zarr' else 'f.zarr'}"
    ):
        loaded(section)


def test_what_does_not_fit_is_named():
    arrays = fields(100)
    write_fields("h5", arrays, "a")
    write_fields("h5", arrays | {"pressure": arrays["pressure"][:, :1]}, "b")
    write_fields("h5", arrays | {"velocity": arrays["velocity"][:50]}, "c")
    with h5py.File("d.h5", "w") as file:
        file["pressure"], file["velocity"] = ["high", "low"], [1, 2]
    for section, cause in [
        (fields_section("a.h5", x="presure"), r"a\.h5: it has no variable 'presure'\. Did you mean 'pressure'"),
        (fields_section(["a.h5", "b.h5"]), r"a sample of x is \[1, 3\] of float32 in .*b\.h5, and \[2, 3\]"),
        (fields_section("c.h5"), r"c\.h5: pressure has shape \[100, 2, 3\] and velocity has shape \[50, 3\]"),
        (fields_section("d.h5"), r"d\.h5: pressure must hold numbers"),
        (fields_section(["a.h5", "a.*"]), r"a\.h5 is named twice"),
        (fields_section("none*.h5"), r"nothing matches .*none\*\.h5"),
        (fields_section("a.h5", shuffle_mb=0.001, split="class"), "class is for data that is held in memory"),
    ]:
        with pytest.raises(ValueError, match=cause):
            loaded(section)


def test_a_saved_run_reads_the_same_formats():
    summary = trained(fields_section(write_fields("h5"), **SMALL))
    assert summary["valid"]["rmse"] < summary["baseline"]["rmse"]
    arrays = fields(50)
    write_fields("zarr", {key: arrays[key] for key in ("pressure", "run")}, "new")
    rows = predicted("new.zarr", ids=["run"])
    expected = de.load_run("run").predict(arrays["pressure"])
    assert [np.float32(row["prediction_0"]) for row in rows] == expected[:, 0].tolist() and rows[0]["run"] == "0"


def write_month(month, latitudes=(0, 10), units="K", axes=("time", "lat", "lon")):
    with netCDF4.Dataset(f"month{month}.nc", "w") as file:
        for axis, values in {"time": [0, 1], "lat": latitudes, "lon": [0, 5]}.items():
            file.createDimension(axis, 2)
            file.createVariable(axis, "f8", [axis])[:] = values
        file["time"].units = f"days since 1850-{month}-1 00:00:00"
        heat = file.createVariable("heat", "f4", axes)
        heat[:], heat.units = month, units
        file.createVariable("land", "u1", ["time"], fill_value=255)[:] = np.ma.array([1, 0], mask=[0, 1])


@pytest.mark.parametrize("keys", [{}, {"shuffle_mb": 1e-5}])
def test_months_count_their_own_days_and_must_agree_on_the_rest(keys):
    for month in range(1, 11):
        write_month(month)
    section = {"type": "arrays", "train": "*.nc", "x": "heat", "y": "land", "fill": 0, **keys}
    with pytest.raises(ValueError, match=r"land has missing values among its integers\. Set data\.y_fill"):
        loaded(section)
    section |= {"y_fill": -100, "split": "time", "split_by": "time"}
    with closing(loaded(section)) as data:
        x, y = all_of(data.valid)
    assert (x == 10).all() and y.tolist() == [1, -100]
    for change, cause in [
        ({"latitudes": (10, 0)}, r"heat is over lat \(descending\), lon in K in .*month7"),
        ({"units": "degC"}, r"heat is over lat, lon in degC in .*month7"),
        ({"axes": ("time", "lon", "lat")}, r"heat is over lon, lat in K in .*month7"),
        ({"axes": ("lat", "time", "lon")}, "heat has the axes lat, time, lon and land has the axes time"),
    ]:
        write_month(7, **change)
        with pytest.raises(ValueError, match=cause):
            loaded(section)


def test_values_that_lie_in_files_that_are_gone_are_named():
    write_fields("h5", fields(100))
    layout = h5py.VirtualLayout((100, 3), "f4")
    layout[:] = h5py.VirtualSource("f.h5", "velocity", (100, 3))
    with h5py.File("all.mat", "w", userblock_size=512) as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = np.ones(100)
    assert all_of(loaded({"type": "arrays", "train": "all.mat"}).train)[0].all()
    Path("f.h5").unlink()
    with pytest.raises(ValueError, match=r"x is made of f\.h5, and there is no such file"):
        loaded({"type": "arrays", "train": "all.mat"})
    group = zarr.open_group("f.zarr", mode="w")
    for name in "xy":
        group.create_array(name, data=np.ones(8), chunks=(2,), shards=(4,))
    Path("f.zarr/y/c/1").unlink()
    (note,) = (note for note in loaded({"type": "arrays", "train": "f.zarr"}).notes if "lacks" in note)
    assert "y lacks 2 of its 4 chunks" in note


def test_a_folder_of_npy_pairs():
    Path("pairs").mkdir()
    for number in range(3):
        np.save(f"pairs/part{number}_x.npy", np.full((2, 1), number))
        np.save(f"pairs/part{number}_y.npy", np.full(2, number))
    x, y = all_of(loaded({"type": "arrays", "train": "pairs", "valid_fraction": 0}).train)
    assert x.ravel().tolist() == y.tolist() == [0, 0, 1, 1, 2, 2]
