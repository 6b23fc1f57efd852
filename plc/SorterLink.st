(* The PLC's side of the sorter's handshake, map version 1. docs/plc.md has the registers and the state table, and
   plc/README.md the wiring. Plain IEC 61131-3: no pointers, no vendor library.
   Call it once in each scan of a cyclic task. THIS IS NOT A SAFETY FUNCTION. *)

TYPE SorterJob :
STRUCT
    Number : DINT;
    Lane : DINT;
    StrokeMs : DINT;
    ReturnMs : DINT;
    ClearFrom : UDINT;
    Lead : UDINT;
    Tail : UDINT;
    ClearUntil : UDINT;
    State : DINT;
    SinceMs : UDINT;
    Slip : DINT;  (* -1 until its photo-eye has seen it *)
    HasArrived : BOOL;
    Result : DINT;  (* 0 until it has ended *)
END_STRUCT;
END_TYPE

(* From one value of a counter that wraps to another. *)
FUNCTION SorterDiff : DINT
VAR_INPUT
    First : UDINT;
    Second : UDINT;
END_VAR
    SorterDiff := UDINT_TO_DINT(Second - First);
END_FUNCTION

FUNCTION SorterAdd : UDINT
VAR_INPUT
    Value : UDINT;
    Offset : DINT;
END_VAR
    SorterAdd := Value + DINT_TO_UDINT(Offset);
END_FUNCTION

FUNCTION SorterJoin : UDINT
VAR_INPUT
    High : WORD;
    Low : WORD;
END_VAR
    SorterJoin := DWORD_TO_UDINT(SHL(WORD_TO_DWORD(High), 16) OR WORD_TO_DWORD(Low));
END_FUNCTION

FUNCTION_BLOCK SorterLink
VAR_INPUT
    (* Settings. Distances are in encoder counts. *)
    Lanes : DINT;
    ScanMs : DINT := 10;  (* the task's interval *)
    RunBackCounts : DINT;  (* about 20 mm *)
    JumpCounts : DINT;  (* about 10 mm *)
    SlipCounts : DINT;  (* about 100 mm *)
    JamCounts : DINT;  (* well over the longest row of cartons that touch *)
    EyeCounts : ARRAY[1..32] OF DINT;  (* from the gate's photo-eye to the start of the gate; 0 if it has none *)
    GateCounts : ARRAY[1..32] OF DINT;  (* the gate's length *)
    HasHomeSwitch : ARRAY[1..32] OF BOOL;
    HasLaneEye : ARRAY[1..32] OF BOOL;
    HasEndEye : BOOL;
    (* Signals *)
    ClockMs : UDINT;  (* free-running, and read together with the encoder *)
    Encoder : UDINT;
    EmergencyStop : BOOL;
    GuardOpen : BOOL;
    ResetButton : BOOL;
    MaintenanceKey : BOOL;
    LaneFull : ARRAY[1..32] OF BOOL;
    EyeBlocked : ARRAY[1..32] OF BOOL;
    GateHome : ARRAY[1..32] OF BOOL;
    LaneEyeBlocked : ARRAY[1..32] OF BOOL;
    EndEyeBlocked : BOOL;
END_VAR
VAR_IN_OUT
    Registers : ARRAY[0..71] OF WORD;  (* the Modbus holding registers, high word first *)
END_VAR
VAR_OUTPUT
    Gate : ARRAY[1..32] OF BOOL;
    BeltMayRun : BOOL;
    StationFaults : WORD;  (* fault bits 0 to 15 *)
    StationFaults2 : WORD;  (* fault bits 16 to 31 *)
    StationIsSilent : BOOL;
END_VAR
VAR CONSTANT
    SLOTS : DINT := 128;
    HEARTBEAT_MS : DINT := 1000;
    TEST_FIRE_HOLD_MS : DINT := 500;
    HOME_GRACE_MS : DINT := 50;
    STUCK_MS : DINT := 1000;
    ARRIVAL_MS : DINT := 2000;
    KIND_DIVERT : DINT := 1;
    KIND_CANCEL : DINT := 2;
    KIND_FLUSH : DINT := 3;
    KIND_TEST_FIRE : DINT := 4;
    KIND_STOP : DINT := 5;
    WAITING : DINT := 0;
    FIRING : DINT := 1;
    TESTING : DINT := 2;
    ARRIVING : DINT := 3;
    FIRED : DINT := 1;
    ARRIVED : DINT := 2;
    LATE : DINT := 3;
    TOO_CLOSE : DINT := 4;
    LANE_FULL : DINT := 5;
    CANCELLED : DINT := 6;
    FLUSHED : DINT := 7;
    STOPPED : DINT := 8;
    REFUSED : DINT := 9;
    NOT_AT_EYE : DINT := 10;
    NOT_ARRIVED : DINT := 11;
    CUT_SHORT : DINT := 12;
    STOP_EMERGENCY : WORD := 16#02;
    STOP_GUARD : WORD := 16#04;
    STOP_JAM : WORD := 16#08;
    STOP_RAN_BACK : WORD := 16#10;
    STOP_GATE_STUCK : WORD := 16#20;
    STOP_ENCODER : WORD := 16#40;
END_VAR
VAR
    (* None of these may be retained: power-up must forget them. *)
    StopBits : WORD := 16#01;
    StopCount : DINT;
    StopLane : DINT;
    Session : DINT;
    Heartbeat : WORD;
    SilentMs : DINT;
    Accepted : DINT;
    Jobs : ARRAY[0..127] OF SorterJob;
    JobCount : DINT;
    ResultOf : ARRAY[0..127] OF DINT;  (* a ring *)
    Results : ARRAY[0..127] OF DINT;
    FirstResult : DINT;
    ResultCount : DINT;
    Past : ARRAY[0..40] OF UDINT;  (* the encoder, so many scans ago *)
    PastMs : ARRAY[0..40] OF UDINT;
    PastCount : DINT;
    Furthest : UDINT;
    Misses : DINT;
    WasReset : BOOL;
    EyeWasBlocked : ARRAY[1..32] OF BOOL;
    EyeHasChanged : ARRAY[1..32] OF BOOL;
    EyeChangedAt : ARRAY[1..32] OF UDINT;
    LaneEyeWasBlocked : ARRAY[1..32] OF BOOL;
    MovingMs : ARRAY[1..32] OF DINT;  (* how long the gate may still be on its way *)
    IsTiming : ARRAY[1..32] OF BOOL;
    DroppedAtMs : ARRAY[1..32] OF UDINT;
    StuckAfterMs : ARRAY[1..32] OF DINT;
    EyeLane : DINT;
    EyeCount : WORD;
    (* For one scan only *)
    Block : ARRAY[0..19] OF WORD;
    Causes : WORD;
    Crc : WORD;
    Full : DWORD;
    Flags : WORD;
    TookMs : DINT;
    ReachesGate : UDINT;
    LeavesGate : UDINT;
    Speed : REAL;
    WayHome : REAL;
    ToLead : REAL;
    IsFlush : BOOL;
    IsFound : BOOL;
    Half : DINT;
    Expected : DINT;
    Kind : DINT;
    Subject : DINT;
    Slip : DINT;
    Kept : DINT;
    i : DINT;
    n : DINT;
END_VAR

(* The encoder's last 40 ms *)
Half := MAX(1, 20 / ScanMs);
FOR i := 2 * Half TO 1 BY -1 DO
    Past[i] := Past[i - 1];
    PastMs[i] := PastMs[i - 1];
END_FOR;
Past[0] := Encoder;
PastMs[0] := ClockMs;
IF PastCount = 0 THEN
    Furthest := Encoder;
END_IF;
PastCount := MIN(PastCount + 1, 2 * Half + 1);
Speed := DINT_TO_REAL(MAX(0, SorterDiff(Past[PastCount - 1], Encoder))) / DINT_TO_REAL(MAX(1, SorterDiff(PastMs[PastCount - 1], ClockMs)));

(* 1. Reset, on the button's rising edge, so that a button that is held or stuck resets nothing *)
IF ResetButton AND NOT WasReset AND NOT EmergencyStop AND NOT GuardOpen AND StopBits <> 0 THEN
    StopBits := 0;
    StopLane := 0;
    Misses := 0;
    Furthest := Encoder;
    FOR n := 1 TO 32 DO
        EyeWasBlocked[n] := FALSE;
        EyeHasChanged[n] := FALSE;
    END_FOR;
END_IF;
WasReset := ResetButton;

(* 2. Causes for a stop *)
Causes := 0;
IF SorterDiff(Furthest, Encoder) > 0 THEN
    Furthest := Encoder;
END_IF;
IF EmergencyStop THEN
    Causes := Causes OR STOP_EMERGENCY;
END_IF;
IF GuardOpen THEN
    Causes := Causes OR STOP_GUARD;
END_IF;
IF SorterDiff(Encoder, Furthest) > RunBackCounts THEN
    Causes := Causes OR STOP_RAN_BACK;
END_IF;
IF PastCount > 2 * Half THEN
    (* By the clock, so that a scan that comes late is no jump. *)
    Expected := SorterDiff(Past[2 * Half], Past[Half]) * SorterDiff(PastMs[Half], ClockMs);
    Expected := Expected / MAX(1, SorterDiff(PastMs[2 * Half], PastMs[Half]));
    IF ABS(SorterDiff(Past[Half], Encoder) - Expected) > JumpCounts THEN
        Causes := Causes OR STOP_ENCODER;
    END_IF;
END_IF;
IF Misses >= 3 THEN
    Causes := Causes OR STOP_JAM;
END_IF;

(* 3. Sensors *)
FOR n := 1 TO Lanes DO
    IF EyeCounts[n] > 0 AND EyeBlocked[n] <> EyeWasBlocked[n] THEN
        IF EyeBlocked[n] THEN
            ReachesGate := SorterAdd(Encoder, EyeCounts[n]);
            LeavesGate := SorterAdd(EyeChangedAt[n], EyeCounts[n] + GateCounts[n]);
            EyeLane := n;
            EyeCount := UDINT_TO_WORD(SorterAdd(ReachesGate, GateCounts[n] / 2));
            FOR i := 0 TO JobCount - 1 DO
                Slip := SorterDiff(Jobs[i].Lead, ReachesGate);
                IF Jobs[i].Lane = n AND Jobs[i].Slip >= 0 THEN
                    (* This is what follows it. *)
                    IF SorterDiff(ReachesGate, Jobs[i].ClearUntil) > 0 THEN
                        Jobs[i].ClearUntil := ReachesGate;
                    END_IF;
                ELSIF Jobs[i].Lane = n AND Slip >= 0 AND Slip <= SlipCounts THEN
                    Jobs[i].Slip := Slip;
                    IF EyeHasChanged[n] AND SorterDiff(Jobs[i].ClearFrom, LeavesGate) > 0 THEN
                        Jobs[i].ClearFrom := LeavesGate;
                    END_IF;
                END_IF;
            END_FOR;
        END_IF;
        EyeWasBlocked[n] := EyeBlocked[n];
        EyeHasChanged[n] := TRUE;
        EyeChangedAt[n] := Encoder;
    END_IF;
    IF EyeWasBlocked[n] AND SorterDiff(EyeChangedAt[n], Encoder) > JamCounts THEN
        Causes := Causes OR STOP_JAM;
        StopLane := SEL(StopLane = 0, StopLane, n);
    END_IF;
    IsFound := NOT LaneEyeBlocked[n] OR LaneEyeWasBlocked[n];
    LaneEyeWasBlocked[n] := LaneEyeBlocked[n];
    IF NOT IsFound THEN
        FOR i := 0 TO JobCount - 1 DO
            IF Jobs[i].Lane = n AND (Jobs[i].State = FIRING OR Jobs[i].State = ARRIVING) THEN
                IF NOT IsFound AND NOT Jobs[i].HasArrived THEN
                    Jobs[i].HasArrived := TRUE;
                    IsFound := TRUE;
                END_IF;
            END_IF;
        END_FOR;
    END_IF;
    MovingMs[n] := MAX(-1, MovingMs[n] - ScanMs);
    IF HasHomeSwitch[n] AND GateHome[n] = Gate[n] AND MovingMs[n] < 0 THEN
        Causes := Causes OR STOP_GATE_STUCK;
        StopLane := SEL(StopLane = 0, StopLane, n);
    END_IF;
    IF IsTiming[n] THEN
        TookMs := SorterDiff(DroppedAtMs[n], ClockMs);
        IF Gate[n] OR TookMs > StuckAfterMs[n] THEN
            IsTiming[n] := FALSE;
        ELSIF GateHome[n] THEN
            IsTiming[n] := FALSE;
            Registers[39 + n] := DINT_TO_WORD(MIN(MAX(1, TookMs), 65535));
        END_IF;
    END_IF;
END_FOR;

(* 4. The command block. It is copied first, since Modbus may write to it at any moment. *)
Crc := 16#FFFF;
FOR i := 0 TO 19 DO
    Block[i] := Registers[20 + i];
    Crc := Crc XOR Block[i];
    FOR n := 1 TO 16 DO
        IF (Crc AND 16#8000) <> 0 THEN
            Crc := SHL(Crc, 1) XOR 16#1021;
        ELSE
            Crc := SHL(Crc, 1);
        END_IF;
    END_FOR;
END_FOR;
SilentMs := MIN(SilentMs + ScanMs, HEARTBEAT_MS + 1);
IsFlush := FALSE;
IF Crc = 0 AND WORD_TO_DINT(Block[0]) <> Session AND Block[4] = 0 THEN
    (* A gate that is out finishes its stroke, but no one is left to tell. *)
    FOR i := 0 TO JobCount - 1 DO
        Jobs[i].Number := 0;
    END_FOR;
    IsFlush := TRUE;
    ResultCount := 0;
    Session := WORD_TO_DINT(Block[0]);
    Accepted := 0;
END_IF;
IF Crc = 0 AND WORD_TO_DINT(Block[0]) = Session AND Session <> 0 THEN
    StationFaults := Block[3];
    StationFaults2 := Block[18];
    IF Block[1] <> Heartbeat THEN
        Heartbeat := Block[1];
        SilentMs := 0;
    END_IF;
    IF ResultCount > 0 AND ResultOf[FirstResult] = WORD_TO_DINT(Block[2]) THEN
        FirstResult := (FirstResult + 1) MOD SLOTS;
        ResultCount := ResultCount - 1;
    END_IF;
    Kind := WORD_TO_DINT(Block[5]);
    Subject := WORD_TO_DINT(Block[6]);
    IF WORD_TO_DINT(Block[4]) = Accepted MOD 65535 + 1 THEN
        IF Kind = KIND_CANCEL THEN
            Accepted := WORD_TO_DINT(Block[4]);
            FOR i := 0 TO JobCount - 1 DO
                IF Jobs[i].Number = Subject AND Jobs[i].State = WAITING THEN
                    Jobs[i].Result := CANCELLED;
                END_IF;
            END_FOR;
        ELSIF Kind = KIND_FLUSH THEN
            Accepted := WORD_TO_DINT(Block[4]);
            IsFlush := TRUE;
        ELSIF Kind = KIND_STOP THEN
            Accepted := WORD_TO_DINT(Block[4]);
            Causes := Causes OR SEL(Block[6] = STOP_JAM, STOP_ENCODER, STOP_JAM);
        ELSIF JobCount + ResultCount < SLOTS THEN
            Accepted := WORD_TO_DINT(Block[4]);
            i := JobCount;
            JobCount := JobCount + 1;
            Jobs[i].Number := Accepted;
            Jobs[i].Lane := Subject;
            Jobs[i].StrokeMs := WORD_TO_DINT(Block[8]);
            Jobs[i].ReturnMs := WORD_TO_DINT(Block[9]);
            Jobs[i].ClearFrom := SorterJoin(Block[10], Block[11]);
            Jobs[i].Lead := SorterJoin(Block[12], Block[13]);
            Jobs[i].Tail := SorterJoin(Block[14], Block[15]);
            Jobs[i].ClearUntil := SorterJoin(Block[16], Block[17]);
            Jobs[i].State := WAITING;
            Jobs[i].Slip := -1;
            Jobs[i].HasArrived := FALSE;
            Jobs[i].Result := 0;
            IF (StopBits OR Causes) <> 0 OR WORD_TO_DINT(Block[7]) <> StopCount THEN
                Jobs[i].Result := STOPPED;
            ELSIF Subject < 1 OR Subject > Lanes OR Kind <> SEL(MaintenanceKey, KIND_DIVERT, KIND_TEST_FIRE) THEN
                Jobs[i].Result := REFUSED;
            ELSIF Kind = KIND_TEST_FIRE THEN
                Jobs[i].State := TESTING;
                Jobs[i].SinceMs := ClockMs;
                MovingMs[Subject] := Jobs[i].StrokeMs + HOME_GRACE_MS;
            END_IF;
        END_IF;
    END_IF;
END_IF;
StationIsSilent := SilentMs > HEARTBEAT_MS;
IF Causes <> 0 AND StopBits = 0 THEN
    StopCount := (StopCount + 1) MOD 65536;
END_IF;
StopBits := StopBits OR Causes;

(* 5. The state table *)
FOR n := 1 TO 32 DO
    Gate[n] := FALSE;
END_FOR;
Kept := 0;
FOR i := 0 TO JobCount - 1 DO
    n := Jobs[i].Lane;
    WayHome := Speed * DINT_TO_REAL(Jobs[i].ReturnMs + ScanMs);
    ToLead := DINT_TO_REAL(SorterDiff(Encoder, Jobs[i].Lead));
    IF Jobs[i].Result <> 0 THEN
        ;  (* ended by this scan's command *)
    ELSIF Jobs[i].State = WAITING THEN
        IF StopBits <> 0 THEN
            Jobs[i].Result := STOPPED;
        ELSIF IsFlush OR StationIsSilent THEN
            Jobs[i].Result := FLUSHED;
        ELSIF ToLead > Speed * DINT_TO_REAL(Jobs[i].StrokeMs + ScanMs) THEN
            ;  (* not yet due *)
        ELSIF ToLead < Speed * DINT_TO_REAL(2 * Jobs[i].StrokeMs - ScanMs) / 2.0 THEN
            Jobs[i].Result := LATE;
        ELSIF MaintenanceKey THEN
            Jobs[i].Result := REFUSED;
        ELSIF EyeCounts[n] > 0 AND Jobs[i].Slip < 0 THEN
            Jobs[i].Result := NOT_AT_EYE;
            Misses := Misses + 1;
        ELSIF LaneFull[n] THEN
            Jobs[i].Result := LANE_FULL;
        ELSIF SorterDiff(Encoder, Jobs[i].ClearFrom) > 0 THEN
            Jobs[i].Result := TOO_CLOSE;
        ELSIF DINT_TO_REAL(SorterDiff(Jobs[i].Tail, Jobs[i].ClearUntil)) < WayHome THEN
            Jobs[i].Result := TOO_CLOSE;
        ELSE
            Jobs[i].State := FIRING;
            Jobs[i].Tail := SorterAdd(Jobs[i].Tail, MAX(0, Jobs[i].Slip));
            MovingMs[n] := Jobs[i].StrokeMs + HOME_GRACE_MS;
            Misses := 0;
        END_IF;
    ELSIF Jobs[i].State = ARRIVING THEN
        IF Jobs[i].HasArrived THEN
            Jobs[i].Result := ARRIVED;
        ELSIF SorterDiff(Jobs[i].SinceMs, ClockMs) >= ARRIVAL_MS THEN
            Jobs[i].Result := NOT_ARRIVED;
        END_IF;
    ELSE
        IF StopBits <> 0 THEN
            Jobs[i].Result := CUT_SHORT;
        ELSIF Jobs[i].State = TESTING THEN
            IF SorterDiff(Jobs[i].SinceMs, ClockMs) >= Jobs[i].StrokeMs + TEST_FIRE_HOLD_MS THEN
                Jobs[i].Result := FIRED;
            END_IF;
        ELSIF SorterDiff(Encoder, Jobs[i].Tail) <= 0 OR DINT_TO_REAL(SorterDiff(Encoder, Jobs[i].ClearUntil)) <= WayHome THEN
            Jobs[i].State := ARRIVING;
            Jobs[i].SinceMs := ClockMs;
            Jobs[i].Result := SEL(HasLaneEye[n], FIRED, 0);
        END_IF;
        IF Jobs[i].Result <> 0 OR Jobs[i].State = ARRIVING THEN
            MovingMs[n] := Jobs[i].ReturnMs + HOME_GRACE_MS;
            IF HasHomeSwitch[n] AND NOT GateHome[n] AND StopBits = 0 THEN
                IsTiming[n] := TRUE;
                DroppedAtMs[n] := ClockMs;
                StuckAfterMs[n] := Jobs[i].ReturnMs + STUCK_MS;
            END_IF;
        END_IF;
    END_IF;

    IF Jobs[i].Result = 0 THEN
        IF Jobs[i].State = FIRING OR Jobs[i].State = TESTING THEN
            Gate[n] := TRUE;
        END_IF;
        Jobs[Kept] := Jobs[i];
        Kept := Kept + 1;
    ELSIF Jobs[i].Number <> 0 THEN
        ResultOf[(FirstResult + ResultCount) MOD SLOTS] := Jobs[i].Number;
        Results[(FirstResult + ResultCount) MOD SLOTS] := Jobs[i].Result;
        ResultCount := ResultCount + 1;
    END_IF;
END_FOR;
JobCount := Kept;
BeltMayRun := StopBits = 0;

(* 6. The status block *)
Full := 0;
Flags := 16#34;
FOR n := 1 TO Lanes DO
    IF EyeCounts[n] <= 0 OR NOT HasHomeSwitch[n] THEN
        Flags := Flags AND 16#FFEF;
    END_IF;
    IF NOT HasLaneEye[n] THEN
        Flags := Flags AND 16#FFDF;
    END_IF;
    IF HasHomeSwitch[n] THEN
        Flags := Flags OR 16#80;
    END_IF;
    IF LaneFull[n] THEN
        Full := Full OR SHL(DWORD#1, n - 1);
    END_IF;
END_FOR;
Registers[0] := 16#534F;
Registers[1] := 1;
Registers[2] := 16#1234;
Registers[3] := 16#5678;
Registers[4] := DINT_TO_WORD(Session);
Registers[5] := UDINT_TO_WORD(ClockMs);
Registers[6] := DWORD_TO_WORD(SHR(UDINT_TO_DWORD(Encoder), 16));
Registers[7] := UDINT_TO_WORD(Encoder);
Registers[8] := DINT_TO_WORD(Accepted);
Registers[9] := DINT_TO_WORD(SLOTS - JobCount - ResultCount);
Registers[10] := StopBits;
Registers[11] := DINT_TO_WORD(StopCount);
Flags := Flags OR SHL(BOOL_TO_WORD(HasEndEye), 3) OR SHL(BOOL_TO_WORD(HasEndEye AND EndEyeBlocked), 6);
Registers[12] := Flags OR BOOL_TO_WORD(MaintenanceKey) OR SHL(BOOL_TO_WORD(StationIsSilent), 1);
Registers[13] := DWORD_TO_WORD(SHR(Full, 16));
Registers[14] := DWORD_TO_WORD(Full);
Registers[15] := DINT_TO_WORD(SEL(ResultCount > 0, 0, ResultOf[FirstResult]));
Registers[16] := DINT_TO_WORD(SEL(ResultCount > 0, 0, Results[FirstResult]));
Registers[17] := DINT_TO_WORD(StopLane);
Registers[18] := DINT_TO_WORD(EyeLane);
Registers[19] := EyeCount;
END_FUNCTION_BLOCK
