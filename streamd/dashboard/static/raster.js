// One scan's values, and an image of each quantity with a pixel for each spectrum. Only new columns are coloured.

import { clamp } from "./page.js";

export class Raster {
  /** Column number to its float32 (quantities, rows). */
  columns = new Map();
  header = null;

  constructor(looks) {
    this.looks = looks;
    this.images = looks.map(() => new OffscreenCanvas(1, 1));
    this.palettes = looks.map(({ colours }) => new Uint32Array(Uint8Array.from(colours.flatMap((rgb) => [...rgb, 255])).buffer));
    this.painted = looks.map(() => null);
  }

  /** Takes a reply of api/map, and says whether it began a new scan. */
  take(buffer) {
    const length = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
    const isNew = header.id !== this.header?.id;
    if (isNew) this.columns.clear();
    let offset = 4 + length;
    for (const [column, rows] of header.columns) {
      this.columns.set(column, new Float32Array(buffer, offset, rows * this.looks.length));
      offset += 4 * rows * this.looks.length;
    }
    const shift = isNew ? 0 : header.origin - this.header.origin;
    if (shift) for (const column of this.columns.keys()) if (column < header.origin) this.columns.delete(column);
    this.header = header;
    this.looks.forEach((_, index) => this.#refresh(index, shift));
    return isNew;
  }

  /** The first column that has come, and the one after the last. */
  get filled() {
    const numbers = [...this.columns.keys()];
    return [Math.min(...numbers), Math.max(...numbers) + 1];
  }

  has(column, row) {
    return row < (this.columns.get(column)?.length ?? 0) / this.looks.length;
  }

  #offset(index) {
    return this.looks[index].name === "velocity" ? this.header.zero : 0;
  }

  #refresh(index, shift) {
    const { id, width, height, limits, columns } = this.header;
    const image = this.images[index];
    const state = JSON.stringify([id, width, height, limits[index], this.#offset(index)]);
    if (state !== this.painted[index]) {
      Object.assign(image, { width, height });
      this.painted[index] = state;
      this.#paint(index, ...this.filled);
    } else if (columns.length) {
      if (shift) Object.assign(image.getContext("2d"), { globalCompositeOperation: "copy" }).drawImage(image, -shift, 0);
      const numbers = columns.map(([column]) => column);
      this.#paint(index, Math.min(...numbers), Math.max(...numbers) + 1);
    }
  }

  /** What is NaN, or has not come, stays transparent. */
  #paint(index, first, end) {
    const { height, origin, limits } = this.header;
    const [low, high] = limits[index].map((limit) => limit + this.#offset(index));
    const width = end - first;
    const block = new ImageData(width, height);
    const pixels = new Uint32Array(block.data.buffer);
    const palette = this.palettes[index];
    const gain = 256 / (high - low);
    for (let x = 0; x < width; x++) {
      const values = this.columns.get(first + x);
      const rows = values ? values.length / this.looks.length : 0;
      for (let row = 0; row < rows; row++) {
        const value = values[index * rows + row];
        if (!Number.isNaN(value)) pixels[(height - 1 - row) * width + x] = palette[clamp((value - low) * gain, 0, 255) | 0];
      }
    }
    this.images[index].getContext("2d").putImageData(block, first - origin, 0);
  }
}
