"""The printable ChArUco target, and finding its corners in a frame."""

import cv2
import numpy as np

from sorter.records import Array

SQUARES, SQUARE_MM, PAGE_MM = (7, 5), 54.0, (420, 297)  # A3, on its side
CELLS = 8  # across a square: a marker's four bits and black rim, and a white rim
FEWEST_CORNERS = 8


def _board(square: float) -> cv2.aruco.CharucoBoard:
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.CharucoBoard(SQUARES, square, square * (CELLS - 2) / CELLS, dictionary)


def _black_cells_mm() -> Array:
    """The top left corner of each on the page, as (x, y) with y downwards."""
    cells = _board(1).generateImage([CELLS * count for count in SQUARES])
    margin_mm = (np.array(PAGE_MM) - SQUARE_MM * np.array(SQUARES)) / 2
    return np.asarray(np.argwhere(cells < 128)[:, ::-1] * SQUARE_MM / CELLS + margin_mm)


def target_picture(px_per_mm: int = 4) -> Array:
    """The page as the simulator lays it on its belt."""
    page, cell_px = (
        np.full([side * px_per_mm for side in PAGE_MM[::-1]], 240, np.uint8),
        round(SQUARE_MM / CELLS * px_per_mm),
    )
    for x, y in np.rint(_black_cells_mm() * px_per_mm).astype(int):
        page[y : y + cell_px, x : x + cell_px] = 20
    return page


def target_pdf() -> bytes:
    pt, cell_mm = 72 / 25.4, SQUARE_MM / CELLS
    cells = "".join(f"{x:g} {PAGE_MM[1] - y - cell_mm:g} {cell_mm:g} {cell_mm:g} re\n" for x, y in _black_cells_mm())
    note = f"sorter calibration target. Print on A3 at 100%, and check that 7 squares are {7 * SQUARE_MM:g} mm."
    drawing = f"{pt:.6f} 0 0 {pt:.6f} 0 0 cm\n{cells}f\nBT /F 3.5 Tf 21 7 Td ({note}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {PAGE_MM[0] * pt:.2f} {PAGE_MM[1] * pt:.2f}] /Contents 4 0 R "
        "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
    ]
    text, index = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    return f"{text}xref\n0 5\n{index}trailer << /Size 5 /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n".encode()


class TargetFinder:
    def __init__(self, square_mm: float) -> None:
        board = _board(square_mm)
        self._detector, self._corners_mm = (
            cv2.aruco.CharucoDetector(board),
            np.array(board.getChessboardCorners())[:, :2],
        )

    def find(self, frame_bgr: Array) -> tuple[Array, Array] | None:
        """Its inner corners: on the sheet in mm, and in the picture."""
        grey = cv2.cvtColor(frame_bgr, cv2.COLOR_BGR2GRAY)
        corners_px, ids, _, _ = self._detector.detectBoard(grey)
        if ids is None or len(ids) < FEWEST_CORNERS:
            return None
        return self._corners_mm[np.ravel(ids)].astype(float), np.reshape(corners_px, (-1, 2)).astype(float)
