PRAGMA auto_vacuum = 2;
PRAGMA application_id = 1397707348;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE cartons (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time_s REAL NOT NULL, product TEXT, confidence REAL,
        length_mm INTEGER, width_mm INTEGER, lane INTEGER, reason TEXT, bound_for INTEGER, plc_said TEXT, model TEXT);
INSERT INTO "cartons" VALUES(1,1798908164.511,NULL,0.0,406,292,NULL,'unknown',NULL,NULL,'3b0fae0b');
INSERT INTO "cartons" VALUES(2,1798908163.994,'rattan-pepper-beef-noodles',0.9911,428,290,1,NULL,1,'fired','3b0fae0b');
INSERT INTO "cartons" VALUES(3,1798908163.525,'peach',0.9996,360,242,2,NULL,2,'fired','3b0fae0b');
INSERT INTO "cartons" VALUES(4,1798908165.506,'rattan-pepper-beef-noodles',0.9905,428,289,1,NULL,1,'fired','3b0fae0b');
INSERT INTO "cartons" VALUES(5,1798908165.05,'mizone-lime',0.9992,400,254,2,NULL,2,'fired','3b0fae0b');
INSERT INTO "cartons" VALUES(6,1798908166.004,'mizone-lime',0.9987,398,245,2,NULL,2,'fired','3b0fae0b');
CREATE TABLE faults (
        id INTEGER PRIMARY KEY AUTOINCREMENT, fault TEXT NOT NULL, detail TEXT NOT NULL, start_s REAL NOT NULL,
        end_s REAL, published INTEGER NOT NULL DEFAULT 0);
INSERT INTO "faults" VALUES(1,'line_stopped','power up',1.79890816146312046051e+09,1.79890816152980899814e+09,0);
CREATE TABLE lane_contents (lane INTEGER, product TEXT, PRIMARY KEY (lane, product)) WITHOUT ROWID;
INSERT INTO "lane_contents" VALUES(1,'rattan-pepper-beef-noodles');
INSERT INTO "lane_contents" VALUES(2,'mizone-lime');
INSERT INTO "lane_contents" VALUES(2,'peach');
CREATE TABLE notes (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO "notes" VALUES('alive_s',1.79890816903897690776e+09);
CREATE TABLE totals (
        quarter INTEGER, product TEXT, lane INTEGER, reason TEXT, cartons INTEGER NOT NULL,
        PRIMARY KEY (quarter, product, lane, reason)) WITHOUT ROWID;
INSERT INTO "totals" VALUES(1998786,'',0,'unknown',1);
INSERT INTO "totals" VALUES(1998786,'mizone-lime',2,'',2);
INSERT INTO "totals" VALUES(1998786,'peach',2,'',1);
INSERT INTO "totals" VALUES(1998786,'rattan-pepper-beef-noodles',1,'',2);
CREATE TABLE underway (
        item INTEGER PRIMARY KEY, time_s REAL NOT NULL, product TEXT, confidence REAL,
        length_mm INTEGER, width_mm INTEGER, lane INTEGER, reason TEXT, bound_for INTEGER, plc_said TEXT, model TEXT);
CREATE INDEX cartons_by_time ON cartons (time_s);
CREATE INDEX rejects ON cartons (id) WHERE reason IS NOT NULL;
CREATE TRIGGER count_carton AFTER INSERT ON cartons BEGIN
        INSERT INTO totals VALUES (
            CAST(new.time_s / 900 AS INTEGER), ifnull(new.product, ''), ifnull(new.lane, 0), ifnull(new.reason, ''), 1)
        ON CONFLICT DO UPDATE SET cartons = cartons + 1;
    END;
CREATE INDEX unpublished_faults ON faults (id) WHERE published < 2;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('cartons',6);
INSERT INTO "sqlite_sequence" VALUES('faults',1);
COMMIT;
